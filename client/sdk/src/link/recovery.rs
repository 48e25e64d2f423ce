//! When a link connects again, and when it gives up.

use std::time::{Duration, Instant};

use tonic::Code;

use super::grpc::broken;
use crate::{CudaCode, Error, Result};

/// A daemon whose port has refused connections for this long has gone, and its sessions with it.
const GONE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A connection that breaks sooner than this, with nothing done, is a relapse.
const STEADY: Duration = Duration::from_secs(5);
/// So many in a row mean that something on the way will never let a message pass.
const MAX_RELAPSES: u32 = 64;
/// A silent daemon is pinged this often, or more often if the grace period is short.
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// How many unanswered pings mean that the connection is lost.
const SILENCES: u32 = 6;

/// Why a call or a connection failed.
#[derive(Clone)]
pub(crate) enum Break {
    /// No connection could be made.
    Unreachable { cause: String, refused: bool },
    /// Something on the way failed, so another connection may do better.
    Lost(String),
    /// The server has given its answer.
    Final(Error),
}

impl Break {
    /// The server is not one that this client can use, so there is no sense in trying again.
    pub fn mismatch(why: String) -> Self {
        Self::Final(Error { grpc_code: Code::FailedPrecondition.into(), ..CudaCode::DevicesUnavailable.error(why) })
    }
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Break> for Error {
    fn from(why: Break) -> Self {
        match why {
            Break::Unreachable { cause, .. } => CudaCode::DevicesUnavailable.error(cause),
            Break::Lost(cause) => broken(cause),
            Break::Final(error) => error,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Policy {
    /// There is no session, and a call that finds no connection asks for one.
    #[default]
    OnDemand,
    /// The session ends with its connection.
    Never,
    /// The session waits this long.
    Resume(Duration),
}

#[derive(Default)]
pub(super) struct Recovery {
    pub policy: Policy,
    /// A call waits for a connection.
    pub wanted: bool,
    /// Counts the connections that broke or could not be made, and says why the latest did.
    pub breaks: u64,
    pub latest: Option<Break>,
    /// Since when the session has been out of reach, and since when its port has refused.
    outage: Option<Instant>,
    refusing: Option<Instant>,
    dialed: Option<Instant>,
    /// The connections tried since the daemon last answered.
    tries: u32,
    relapses: u32,
    progress: u64,
}

impl Recovery {
    /// Fails if the link must. `progress` is any number that grows as work gets done.
    pub fn broke(&mut self, why: Break, progress: u64) -> Result<()> {
        (self.breaks, self.latest, self.wanted) = (self.breaks + 1, Some(why.clone()), false);
        match (self.policy, &why) {
            (Policy::OnDemand, _) => return Ok(()),
            (Policy::Never, _) | (_, Break::Final(_)) => return Err(why.into()),
            (Policy::Resume(_), _) => {}
        }
        let now = Instant::now();
        if self.outage.is_none() {
            let brief = self.dialed.is_some_and(|dialed| now - dialed < STEADY);
            self.relapses = if brief && progress == self.progress { self.relapses + 1 } else { 0 };
            (self.outage, self.progress) = (Some(now), progress);
        }
        let refused = matches!(why, Break::Unreachable { refused: true, .. });
        self.refusing = refused.then(|| self.refusing.unwrap_or(now));
        if self.refusing.is_some_and(|since| now - since >= GONE) {
            Err(self.given_up("the daemon has gone, and the session with it"))
        } else if self.relapses >= MAX_RELAPSES {
            Err(self.given_up(&format!("it broke {MAX_RELAPSES} times with nothing getting through")))
        } else {
            Ok(())
        }
    }

    /// The daemon has been heard on the present connection.
    pub fn answered(&mut self) {
        (self.outage, self.refusing, self.tries) = (None, None, 0);
    }

    pub fn is_resuming(&self) -> bool {
        self.outage.is_some()
    }

    /// When to connect, if there is no connection.
    pub fn next_dial(&self, now: Instant) -> Option<Instant> {
        let pause = Duration::from_millis((1 << (self.tries * 2 + self.relapses / 4).min(10)) - 1).min(LONGEST_PAUSE);
        (self.wanted || self.is_resuming()).then(|| self.dialed.map_or(now, |dialed| dialed + pause))
    }

    pub fn dialing(&mut self, now: Instant) {
        (self.dialed, self.tries) = (Some(now), self.tries + 1);
    }

    /// When the daemon will have freed the session, and what to say then.
    pub fn deadline(&self) -> Option<(Instant, Error)> {
        let (Policy::Resume(grace), Some(outage)) = (self.policy, self.outage) else { return None };
        Some((outage.checked_add(grace)?, self.given_up(&format!("the session was not resumed within {grace:?}"))))
    }

    /// How long each silence is, and how many are borne. A session must be back before its grace period is over.
    pub fn silences(&self) -> (Duration, u32) {
        match self.policy {
            Policy::Resume(grace) => ((grace / SILENCES).clamp(LONGEST_PAUSE, PING_INTERVAL), SILENCES / 2),
            _ => (PING_INTERVAL, SILENCES),
        }
    }

    fn given_up(&self, why: &str) -> Error {
        match &self.latest {
            Some(Break::Unreachable { cause, .. } | Break::Lost(cause)) => broken(format!("{why} ({cause})")),
            _ => broken(why),
        }
    }
}
