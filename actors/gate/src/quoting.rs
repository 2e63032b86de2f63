//! A call without a payment: check it, price it, store the quote, and only then show it.

use std::sync::{Arc, atomic::Ordering};

use ledger::Access;
use tool::{Call, CallError, ToolResult};

use crate::{
    Appraisal, Config, Core,
    books::{CROWD, NoQuote, QuoteTerms},
    limits::{MAX_OPEN_QUOTES, MAX_UNPAID_QUOTES},
    sale::{Fingerprint, Sale, Stage},
    words,
};

impl Core {
    pub(crate) async fn quote(self: &Arc<Self>, call: &Call) -> Result<ToolResult, CallError> {
        let sale = match self.config.shop.appraise(&call.tool, &call.arguments).await? {
            Ok(appraisal) => self.sell(call, appraisal).await,
            Err(reason) => Err(reason),
        };
        Ok(match sale {
            Ok(sale) => words::quote(&sale.id, &sale.view(self.config.ledger.account()), &self.config.base),
            Err(reason) => ToolResult::error(format!("no quote was given, so pay nothing: {reason}")),
        })
    }

    /// The error is for the caller.
    async fn sell(self: &Arc<Self>, call: &Call, Appraisal { tool, graph, offer }: Appraisal) -> Result<Sale, String> {
        let Config { shop, detector, clock, secret, max_loss, .. } = &self.config;
        if self.board().has_lost(&tool, *max_loss) {
            return Err(words::PAUSED.to_owned());
        }
        let rate = shop.rate().await.map_err(|reason| {
            self.warn(format!("no quote is given without a current XNO rate ({reason}); --xno-usd sets a fixed one"));
            "the server has no current exchange rate; try again shortly"
        })?;
        if !detector.can_see().await {
            return Err("the server cannot see payments at present; try again shortly".to_owned());
        }
        let amount = rate.to_raw(offer.deposit).ok_or("the deposit is more XNO than exists")?;
        let place = self.quoting.clone();
        let crowded = self.admit(Arc::strong_count(&place) - 1)?;
        let id = shop.new_payment_id();
        let draft = Sale {
            call: Fingerprint::new(secret, &id, &call.tool, &call.arguments),
            id,
            tool,
            graph: Some(graph),
            usd: offer.deposit,
            rate,
            amount,
            author: offer.author,
            created_ms: clock.now_ms(),
            stage: Stage::Pending,
        };
        let terms =
            QuoteTerms { needs_float: self.config.wallet_pays_runs, crowded, fixed_rate: self.config.fixed_rate };
        let (trouble, refusal) = match self.transact(Access::Aside, move |clerk| clerk.quote(&draft, terms)).await {
            Ok(Ok(sale)) => {
                self.quotes_given.fetch_add(1, Ordering::Relaxed);
                return Ok(sale);
            }
            Ok(Err(NoQuote::Crowded)) => return Err("too many quotes have this price; try again later".to_owned()),
            Ok(Err(NoQuote::Float(float))) => (
                format!(
                    "the wallet has {} XNO of its own, too little to pay for a run; send more to {}",
                    float.xno(),
                    self.config.ledger.account()
                ),
                "the server cannot pay for this run at present; try again later",
            ),
            Err(error) => (error.to_string(), "the server cannot record payments at present; try again later"),
        };
        self.warn(format!("quotes are refused: {trouble}"));
        Err(refusal.to_owned())
    }

    /// `under_way` counts the quotes that are not stored yet, this one included. Returns whether tags are crowded.
    fn admit(&self, under_way: usize) -> Result<bool, String> {
        let board = self.board();
        if board.pending + under_way > MAX_OPEN_QUOTES {
            Err(format!("the server has its limit of {MAX_OPEN_QUOTES} open quotes; try again in a few minutes"))
        } else if board.pending + board.expired + under_way > MAX_UNPAID_QUOTES {
            Err(format!("the server has given its limit of {MAX_UNPAID_QUOTES} unpaid quotes a day; try again later"))
        } else {
            Ok(board.len() + under_way > CROWD)
        }
    }
}
