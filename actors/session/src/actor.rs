//! The supervised stdio session.

use std::{
    io::{self, Read, Write},
    sync::{Arc, Mutex, atomic::Ordering},
};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use rmcp::{Peer, RoleServer, service::serve_directly};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tool::{Caller, Handle, Supervisor, ToolSource};

use crate::{
    handler::Handler,
    lines::{self, Outgoing},
    transport::{Connection, Stdio},
};

pub struct Session {
    #[cfg_attr(not(test), expect(dead_code, reason = "the actor takes no message"))]
    actor: Handle<()>,
    ended: CancellationToken,
    outgoing: Outgoing,
}

impl Session {
    /// Serves `source` with one message a line.
    pub async fn start(
        supervisor: &Supervisor,
        source: Arc<dyn ToolSource>,
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
    ) -> io::Result<Self> {
        let (closed, ended) = (CancellationToken::new(), CancellationToken::new());
        let on_broken = closed.clone();
        let outgoing = Outgoing::new(output, move || on_broken.cancel())?;
        let incoming = lines::read(input)?.into();
        let handler = Handler::new(source, Caller::Local, closed.clone());
        let grace = handler.about.closing_grace;
        let connection = Connection {
            incoming,
            outgoing: outgoing.clone(),
            closed,
            grace,
            batches_agreed: false.into(),
            legacy: false.into(),
        };
        let server =
            Server { handler, connection: Arc::new(connection), ended: ended.clone(), last_peer: Arc::default() };
        Ok(Self { actor: supervisor.child("session", server, ()).await.map_err(io::Error::other)?, ended, outgoing })
    }

    /// Returns when the client has gone, and its calls have finished or had their time to.
    pub async fn ended(&self) {
        self.ended.cancelled().await;
        self.outgoing.flush().await;
    }
}

#[derive(Clone)]
struct Server {
    handler: Handler,
    connection: Arc<Connection>,
    ended: CancellationToken,
    /// Holds what the handshake agreed.
    last_peer: Arc<Mutex<Option<Peer<RoleServer>>>>,
}

impl Server {
    async fn serve(self, myself: ActorRef<()>) {
        let handler = self.handler.clone();
        let service = {
            let mut last_peer = tool::lock(&self.last_peer);
            let agreed = last_peer.as_ref().and_then(Peer::peer_info).map(Arc::unwrap_or_clone);
            let service = serve_directly(handler, Stdio::new(self.connection.clone()), agreed);
            *last_peer = Some(service.peer().clone());
            service
        };
        let (peer, mut tools) = (service.peer().clone(), self.handler.source.tools());
        tools.mark_unchanged();
        let mut waiting = std::pin::pin!(service.waiting());
        loop {
            tokio::select! {
                _ = &mut waiting => break,
                Ok(()) = tools.changed() => if self.connection.legacy.load(Ordering::Relaxed) {
                    let _ = peer.notify_tool_list_changed().await;
                },
            }
        }
        if self.connection.closed.is_cancelled() {
            self.ended.cancel()
        } else {
            myself.stop(Some("its service ended early".to_owned()))
        }
    }
}

impl Actor for Server {
    type Msg = ();
    type State = AbortOnDropHandle<()>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<()>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        Ok(AbortOnDropHandle::new(tokio::spawn(self.clone().serve(myself))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::{FutureExt, future::BoxFuture};
    use serde_json::{Value, json};
    use tokio::sync::watch;
    use tool::{Call, CallError, ToolList, ToolResult};

    /// Its calls report that they have started, and never end.
    struct Endless;

    impl ToolSource for Endless {
        fn tools(&self) -> watch::Receiver<ToolList> {
            watch::channel(ToolList::default()).1
        }

        fn about(&self) -> tool::About {
            let (instructions, closing_grace) = <_>::default();
            tool::About {
                name: "",
                title: "",
                description: "",
                website: None,
                instructions,
                fixed_for: None,
                closing_grace,
            }
        }

        fn call(&self, call: Call) -> BoxFuture<'_, Result<ToolResult, CallError>> {
            call.progress.expect("a panic, for a call with no progress token").send("started".to_owned()).unwrap();
            std::future::pending().boxed()
        }
    }

    #[tokio::test]
    async fn a_kill_answers_open_calls_and_keeps_the_connection() {
        let ((input, mut client_output), (client_input, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let session =
            Session::start(&Supervisor::start().await.unwrap(), Arc::new(Endless), input, output).await.unwrap();
        let mut replies = lines::read(client_input).unwrap();
        let mut exchange = async |message: Option<Value>| {
            message.into_iter().for_each(|message| writeln!(client_output, "{message}").unwrap());
            replies.recv().await.unwrap().unwrap()
        };
        let request = |id, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        exchange(Some(request(1, "initialize", json!({"protocolVersion": "2025-03-26"})))).await;
        assert_eq!(exchange(Some(request(2, "tools/call", json!({"name": "t"})))).await["error"]["code"], -32603);
        let progress =
            exchange(Some(request(3, "tools/call", json!({"name": "t", "_meta": {"progressToken": 1}})))).await;
        assert_eq!(progress["params"]["message"], "started");

        session.actor.kill().await;
        let answer = exchange(None).await;
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(3), &json!(-32603)));
        assert_eq!(exchange(Some(json!([request(4, "ping", json!({}))]))).await[0]["result"], json!({}));
    }
}
