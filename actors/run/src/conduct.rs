//! All that surrounds a run's actor: its inputs, what it takes over, its limits, and its final account.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use graph::{CheckedGraph, Forecast, Wire, text};
use money::Usd;
use provider::{Bill, Cost, Tab};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    Report, Request, RunHandle, Runner, Trust,
    actor::Launch,
    journal::{Books, Reservation},
    preflight,
    recall::Recall,
    schedule::{Schedule, State},
    step::{Context, MAX_SENDING_BYTES},
    value::{Ports, Value},
};

const INTERRUPTED: &str = "the run was interrupted by an internal fault and was not started again";
const TAKEN_OVER: &str =
    "an identical call was cancelled during its last step; this is its result, so nothing was bought twice";

impl Runner {
    pub(crate) async fn conduct(self, mut request: Request, refusal: Option<String>, handle: RunHandle) {
        let (name, epilogue) = (request.name.clone(), request.epilogue.take());
        let reusable = match request.after.take() {
            Some(earlier) => match &*earlier.wait(None).await {
                failed if failed.failure.is_some() => failed.leftovers.clone(),
                succeeded => {
                    let mut report = succeeded.clone();
                    report.notes.retain(|note| note != TAKEN_OVER);
                    report.notes.push(TAKEN_OVER.to_owned());
                    return handle.finish(report);
                }
            },
            None => Recall::default(),
        };
        let outcome = match refusal {
            Some(refusal) => Err(refusal),
            None => AssertUnwindSafe(self.perform(request, &reusable, &handle))
                .catch_unwind()
                .await
                .unwrap_or(Err(INTERRUPTED.to_owned())),
        };
        let mut report = outcome.unwrap_or_else(|reason| Report { leftovers: reusable, ..Report::failed(reason) });
        report.elapsed = handle.elapsed();
        // Over HTTP a file's name is the right to read it, so it stays out of the log.
        for file in report.files.iter().filter(|_| handle.is_cancelled() && self.services.public_url.is_none()) {
            tracing::info!("{name} was cancelled; what it had paid for is in {}", file.path.display());
        }
        handle.finish(if let Some(epilogue) = epilogue { epilogue(report).await } else { report });
    }

    pub(crate) fn context(
        &self,
        graph: Arc<CheckedGraph>,
        trust: Trust,
        halt: CancellationToken,
        limit: Option<Usd>,
    ) -> Context {
        let tab = Tab::new(halt, [limit, self.services.max_run_usd].into_iter().flatten().min());
        let bills = graph.nodes().iter().map(|_| Bill::new(tab.clone())).collect();
        let (services, sending) = (self.services.clone(), Arc::new(Semaphore::new(MAX_SENDING_BYTES)));
        Context {
            graph,
            trust,
            services,
            bills,
            tab,
            books: Books::default(),
            sending,
            unpriced: <_>::default(),
            checking: false,
        }
    }

    /// The error is a reason why the run did not start.
    async fn perform(&self, request: Request, reusable: &Recall, handle: &RunHandle) -> Result<Report, String> {
        let Request { name, graph, trust, arguments, terms, .. } = request;
        self.check_means(&graph, std::time::Duration::ZERO).await?;
        let argument_chars = arguments.text_chars(&graph);
        let bound = arguments.bind(&graph, trust, &self.services.media).await?;
        let halt = handle.cancellation().child_token();
        let mut context = self.context(graph.clone(), trust, halt.clone(), terms.limit);
        let mut schedule = Schedule::new(graph.clone(), bound.values.clone());
        let mut notes = [graph.warnings(), &bound.notes].concat();

        // A payment's own earlier start is billed now. Another call's was billed to that call.
        let billed_before = terms.earlier.is_empty();
        let recorded = (!billed_before).then(|| Recall::from_records(&graph, terms.earlier));
        let carried = take_over(&context, &mut schedule, recorded.as_ref().unwrap_or(reusable));
        if !carried.is_empty() {
            let names = text::list(carried.iter().map(|&node| graph.nodes()[node].label()), ", ", 1_000);
            notes.push(format!(
                "reused from the earlier try of this call, and not bought again: {names} ({})",
                context.tab.spent()
            ));
            let reused = carried.iter().filter_map(|&node| reusable.step(node)?.produced.as_ref());
            notes.extend(reused.flat_map(|produced| produced.notes.clone()));
        }
        let reservation = self.reserve(&mut context, &carried, bound.values, argument_chars).await?;
        context.books = Books { journal: terms.journal, reservation };
        if graph.spends() {
            self.services.provider.warm().await;
        }

        let (context, (reply, report)) = (Arc::new(context), oneshot::channel());
        let _ = self
            .actor
            .cast(Launch { context: context.clone(), name, schedule, notes, handle: handle.clone(), halt, reply })
            .await;
        let mut report = report.await.unwrap_or_else(|_| {
            let jobs: String =
                context.bills.iter().filter_map(Bill::job).map(|job| format!("; job {job} was paid for")).collect();
            Report { leftovers: Recall::left_by(&context, None), ..Report::failed(format!("{INTERRUPTED}{jobs}")) }
        });

        let cost_where = |is_carried: bool| -> Cost {
            graph
                .order()
                .iter()
                .filter(|node| carried.contains(node) == is_carried)
                .map(|&node| context.bills[node].cost())
                .sum()
        };
        let (new, old) = (cost_where(false), cost_where(true));
        (report.cost, report.reused) =
            if billed_before { (new, old.usd) } else { ([new, old].into_iter().sum(), Usd::ZERO) };
        if let Some(Reservation { budget, id, .. }) = &context.books.reservation
            && let Err(error) = budget.settle(id, new.usd, new.exact).await
        {
            tracing::warn!("a run's reservation stays in the budget: {error}");
        }
        // Otherwise a result that makes the next step fail would be reused for ever.
        if !reusable.is_empty()
            && new.usd == Usd::ZERO
            && report.leftovers.forget_sources(&graph, &report.failed_for_good)
        {
            report.notes.push(
                "the reused results failed in the same way, so the next such call starts afresh from before them"
                    .to_owned(),
            );
        }
        Ok(report)
    }

    /// Holds the forecast of what is still to be bought against the run's limit, and reserves it in the budget.
    async fn reserve(
        &self,
        context: &mut Context,
        carried: &[usize],
        arguments: Vec<Ports>,
        argument_chars: usize,
    ) -> Result<Option<Reservation>, String> {
        let (services, graph) = (&self.services, context.graph.clone());
        if !graph.spends() || (services.max_run_usd.is_none() && services.budget.is_none()) {
            return Ok(None);
        }
        services.load_catalogs([&*graph]).await;
        let (known, _) = preflight::foresee(&self.checking(graph.clone(), context.trust), arguments);
        let text_on =
            |wire: &Wire| if let Value::Text(text, _) = known.delivered(wire)? { Some(&**text) } else { None };
        let entry = |kind, model: &str| services.provider.loaded_entry(kind, model);
        let steps = Forecast::knowing(&graph, argument_chars, text_on, entry).steps;
        context.unpriced.nodes = steps.iter().filter(|(_, price)| price.is_none()).map(|&(node, _)| node).collect();
        let forecast: Usd =
            steps.into_iter().filter(|(node, _)| !carried.contains(node)).filter_map(|(_, price)| price).sum();
        if let Some(limit) = services.max_run_usd.filter(|&limit| forecast > limit) {
            return Err(format!(
                "the run was not started: its forecast is {forecast}, and the limit for one run is {limit} \
                 (--max-run-usd, or else --max-usd)"
            ));
        }
        let Some(budget) = services.budget.clone() else { return Ok(None) };
        let id = tool::unguessable_id("");
        budget.reserve(&id, forecast).await.map_err(|refusal| format!("the run was not started: {refusal}"))?;
        Ok(Some(Reservation { budget, id, carried: context.tab.spent() }))
    }
}

/// Moves the earlier steps that will not be bought again onto this run's bills, and returns their nodes.
fn take_over(context: &Context, schedule: &mut Schedule, earlier: &Recall) -> Vec<usize> {
    if earlier.is_empty() {
        return Vec::new();
    }
    schedule.resume(earlier);
    let carry = |&node: &usize| {
        let step = earlier
            .step(node)
            .filter(|step| step.ticket.is_some() || matches!(schedule.state(node), State::Done(_) | State::Spared))?;
        context.bills[node].carry(step.cost, step.ticket.clone());
        Some(node)
    };
    context.graph.order().iter().filter_map(carry).collect()
}
