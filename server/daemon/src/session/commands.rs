//! The one handler of commands. It sets aside the memory that a command needs, and passes it to the engine.

use std::sync::Arc;

use simgpu_ipc::engine::{Grant, Order, Run};
use simgpu_proto::v1::command::Request;
use simgpu_proto::v1::reply::Response;
use simgpu_proto::v1::{Command, Limit, Reply, server_message};
use simgpu_proto::{ALLOCATION_ALIGNMENT, CudaCode, Error};

use super::Session;
use super::holdings::Need;
use crate::metrics;

/// How many commands of a batch go to the engine between looks at whether its queues are full.
const COMMANDS_PER_WRITE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Stream,
    Unary,
}

/// What becomes of a command.
#[allow(clippy::large_enum_variant, reason = "nearly every command is forwarded, and a box would cost an allocation")]
enum Route {
    Forward(Run),
    Answer(Response),
    /// A task has it, so that later commands need not wait.
    Later,
}

impl Session {
    /// Runs one command for a plain RPC.
    pub async fn call(self: &Arc<Self>, request: Request) -> Result<Option<Response>, Error> {
        let mut caller = self.mailbox.caller();
        let command = Command { id: caller.id, quiet: false, request: Some(request) };
        let call = async {
            self.submit(vec![command], Origin::Unary).await?;
            Ok(caller.reply().await)
        };
        self.unless_ended(call).await?
    }

    /// Passes on commands in order. It waits while the engine's queues are full, and fails if there can be no engine.
    pub async fn submit(self: &Arc<Self>, commands: Vec<Command>, origin: Origin) -> Result<(), Error> {
        metrics::count(&commands);
        let mut commands = commands.into_iter().peekable();
        while let Some(first) = commands.peek() {
            let room = if origin == Origin::Unary && relieves_queues(first) { 1 } else { self.room().await };
            let mut link = self.link().await;
            for command in commands.by_ref().take(room) {
                let (id, quiet) = (command.id, command.quiet);
                match self.route(Run { command, unary: origin == Origin::Unary, ..Default::default() }) {
                    Ok(Route::Forward(run)) => link.push(Order::Run(run))?,
                    Ok(Route::Answer(response)) if !quiet => self.answer(id, origin, response).await,
                    Ok(Route::Answer(_) | Route::Later) => {}
                    Err(error) => self.answer(id, origin, error.into()).await,
                }
            }
            link.flush().await;
        }
        Ok(())
    }

    /// Waits while the engine's queues or the tenant's are full, and says how many commands may go next.
    async fn room(&self) -> usize {
        if *self.congested.borrow() {
            let _ = self.congested.subscribe().wait_for(|congested| !congested).await;
        }
        match &self.backlog {
            Some(backlog) => backlog.room().await.min(COMMANDS_PER_WRITE as u64) as usize,
            None => COMMANDS_PER_WRITE,
        }
    }

    async fn answer(&self, id: u64, origin: Origin, response: Response) {
        let reply = Reply { id, response: Some(response) };
        match origin {
            Origin::Stream => self.mailbox.send(vec![server_message::Kind::Reply(reply)]).await,
            Origin::Unary => self.mailbox.answer_caller(reply),
        }
    }

    fn route(self: &Arc<Self>, mut run: Run) -> Result<Route, Error> {
        let need = match &mut run.command.request {
            Some(Request::Launch(_)) => return self.usage.account.check_kernel_time().map(|()| Route::Forward(run)),
            Some(Request::GetMemoryInfo(request)) => {
                return Ok(Route::Answer(self.memory_info(request.device)?.into()));
            }
            Some(Request::LoadModule(request)) => {
                let upload = self.accept(request)?;
                return Ok(self.later(run, |session, mut run| async move {
                    (run.grant, run.module_info) =
                        session.load(upload).await.map(|(grant, info)| (Some(grant), info))?;
                    Ok(run)
                }));
            }
            Some(Request::Malloc(request)) if request.kind().is_pinned() => Need::Pinned(footprint(request.bytes)),
            Some(Request::Malloc(request)) => Need::Device { device: request.device, bytes: footprint(request.bytes) },
            Some(Request::SetLimit(request)) if request.limit() == Limit::HeapBytes => {
                Need::Device { device: request.device, bytes: request.value }
            }
            _ => return Ok(Route::Forward(run)),
        };
        match self.try_reserve(need) {
            Err(error) if error.code() == CudaCode::MemoryAllocation => {
                let permit = self.modules.task().map_err(|_| error)?;
                Ok(self.later(run, move |session, run| async move {
                    let _permit = permit;
                    Ok(Run { grant: Some(session.reserve(need).await?), ..run })
                }))
            }
            grant => Ok(Route::Forward(Run { grant: Some(grant?), ..run })),
        }
    }

    /// Forwards a command once `prepare` has done something slow for it, or answers with its error.
    fn later<F>(self: &Arc<Self>, run: Run, prepare: impl FnOnce(Arc<Self>, Run) -> F) -> Route
    where
        F: Future<Output = Result<Run, Error>> + Send + 'static,
    {
        let (id, origin) = (run.command.id, if run.unary { Origin::Unary } else { Origin::Stream });
        let prepared = prepare(self.clone(), run);
        self.spawn(|session| async move {
            match prepared.await {
                Ok(run) => session.order(Order::Run(run)).await,
                Err(error) => session.answer(id, origin, error.into()).await,
            }
        });
        Route::Later
    }

    /// Sets memory aside. If there is too little, the session's earlier frees may still be waiting their turn.
    pub(super) async fn reserve(self: &Arc<Self>, need: Need) -> Result<Grant, Error> {
        if let Ok(grant) = self.try_reserve(need) {
            return Ok(grant);
        }
        let mut caller = self.mailbox.caller();
        self.order(Order::AwaitReleases(caller.id)).await;
        caller.reply().await;
        self.try_reserve(need)
    }
}

/// What an allocation takes from its card.
pub(super) fn footprint(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(ALLOCATION_ALIGNMENT).unwrap_or(u64::MAX)
}

/// Whether the command queues nothing, and may be what full queues are waiting for.
fn relieves_queues(command: &Command) -> bool {
    matches!(
        command.request,
        Some(
            Request::CompleteHostFunction(_)
                | Request::ResetDevice(_)
                | Request::WriteChanges(_)
                | Request::ReadChanges(_)
        )
    )
}
