//! `tools/list` from the bytes of `rmcp`'s last answer, for as long as the tools stay the same.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hyper::HeaderMap;
use rmcp::model::ProtocolVersion;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tool::ToolList;

use super::{
    Endpoint, META_VERSION, VERSION,
    reply::{self, Reply},
};
use crate::envelope::Request;

/// A `result`, and the tools that it lists.
type Kept = Mutex<Option<(ToolList, Bytes)>>;

#[derive(Default)]
pub(super) struct Lists {
    with_handshake: Kept,
    stateless: Kept,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    result: &'a RawValue,
}

impl Endpoint {
    pub(super) async fn list_tools(&self, headers: &HeaderMap, request: Request, plain: bool) -> Reply {
        let params = &request.message["params"];
        let kept = match params["cursor"] {
            Value::Null if plain => &self.lists.with_handshake,
            Value::Null if is_sound_stateless(headers, &params["_meta"]) => &self.lists.stateless,
            _ => return self.forward(headers, request).await,
        };
        let lock = || tool::lock(kept);
        let tools = self.handler.source.tools().borrow().clone();
        let current = lock().as_ref().filter(|(listed, _)| Arc::ptr_eq(listed, &tools)).map(|(_, kept)| kept.clone());
        if let Some(result) = current {
            let head = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, request.message["id"]);
            return reply::json_parts(vec![head.into(), result, "}".into()]);
        }
        let fresh = self.forward(headers, request).await;
        let (status, fresh) = (fresh.status(), reply::collect(fresh).await);
        if let Ok(Answer { result }) = serde_json::from_slice(&fresh) {
            *lock() = Some((tools, fresh.slice_ref(result.get().as_bytes())));
        }
        reply::whole(status, reply::JSON, fresh)
    }
}

/// Anything less than this is left to `rmcp`, which has the right error for it.
fn is_sound_stateless(headers: &HeaderMap, meta: &Value) -> bool {
    let version = ProtocolVersion::V_2026_07_28;
    headers.get_all(VERSION).iter().eq([version.as_str()])
        && headers.get_all("mcp-method").iter().eq(["tools/list"])
        && meta[META_VERSION] == version.as_str()
        && meta["io.modelcontextprotocol/clientCapabilities"].is_object()
}
