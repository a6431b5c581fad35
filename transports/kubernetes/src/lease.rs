//! The Lease that keeps two masters of one name from both acting.
//!
//! No two clocks are compared. A rival takes the Lease once it has seen it unchanged for its whole
//! duration, and the holder stops acting two thirds of that after it sent its last renewal.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use k8s_openapi::api::coordination::v1::Lease as LeaseObject;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep_until, timeout};

use crate::calls::CALL_TIMEOUT;
use crate::setback::Setback;

const LAPSED: &str = "the master's Lease could not be renewed in time";

pub(crate) struct Lease {
    claimant: Claimant,
    state: State,
    round: Option<BoxFuture<'static, Round>>,
    /// The server has asked for no call before this.
    quiet_until: Instant,
    trouble: Option<String>,
}

enum State {
    /// With the version that a rival holds, and when that runs out.
    Wanted(Option<(String, Instant)>),
    /// Past `until` a rival may be taking it.
    Held {
        until: Instant,
    },
    Over,
}

/// What came of a claim or a renewal.
pub(crate) enum LeaseNews {
    Held,
    /// This try failed, and the next may not.
    NotYet(String),
    /// It was ours, and will not be again.
    Lost(String),
}

enum Round {
    Written {
        sent: Instant,
    },
    /// With an empty holder, nobody has it.
    Theirs {
        holder: String,
        version: String,
        duration: Duration,
    },
    Failed(Setback),
}

#[derive(Clone)]
struct Claimant {
    api: Api<LeaseObject>,
    name: String,
    identity: String,
    duration: Duration,
}

impl Lease {
    pub(crate) fn new(api: Api<LeaseObject>, name: String, duration: Duration) -> Self {
        // In a pod the variable is the pod's name, which tells an operator where to look.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "master".into());
        let identity = format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id()));
        Self {
            claimant: Claimant { api, name, identity, duration },
            state: State::Wanted(None),
            round: None,
            quiet_until: Instant::now(),
            trouble: None,
        }
    }

    /// Makes one try, so that a master that has given up takes nothing. Renewals follow by themselves.
    pub(crate) fn claim(&mut self, now: Instant) {
        if self.round.is_none() && matches!(self.state, State::Wanted(_)) {
            self.begin_round(now);
        }
    }

    pub(crate) fn was_won(&self) -> bool {
        matches!(self.state, State::Held { .. })
    }

    /// Why the master must not act now, if it must not.
    pub(crate) fn objection(&self, now: Instant) -> Option<&str> {
        match self.state {
            State::Held { until } if now < until => None,
            _ => Some(self.trouble.as_deref().unwrap_or(LAPSED)),
        }
    }

    /// It is safe to cancel.
    pub(crate) async fn next(&mut self) -> LeaseNews {
        let Some(round) = &mut self.round else { return future::pending().await };
        let round = round.await;
        self.round = None;
        let now = Instant::now();
        let news = self.judge(now, round);
        self.trouble = match &news {
            LeaseNews::Held => None,
            LeaseNews::NotYet(why) | LeaseNews::Lost(why) => Some(why.clone()),
        };
        if self.was_won() {
            self.begin_round(now + self.claimant.duration / 5);
        }
        news
    }

    /// Lets the next master in at once. If that fails, the Lease runs out.
    pub(crate) fn release(&mut self) -> impl Future<Output = ()> + Send + use<> {
        // A claim that is under way may have been written.
        let may_hold = self.round.take().is_some();
        self.state = State::Over;
        let claimant = self.claimant.clone();
        async move {
            if may_hold
                && !matches!(timeout(claimant.patience(), claimant.delete()).await, Ok(Ok(())))
            {
                tracing::warn!(lease = claimant.name, "the Lease could not be given up");
            }
        }
    }

    fn judge(&mut self, now: Instant, round: Round) -> LeaseNews {
        let name = &self.claimant.name;
        match (round, &mut self.state) {
            (Round::Written { sent }, state) => {
                *state = State::Held { until: sent + self.claimant.duration * 2 / 3 };
                LeaseNews::Held
            }
            (Round::Failed(setback), _) => {
                self.quiet_until = now + setback.pause;
                LeaseNews::NotYet(format!("cannot write Lease `{name}`: {}", setback.reason))
            }
            (Round::Theirs { holder, version, duration }, State::Wanted(rival)) => {
                if rival.as_ref().is_none_or(|(seen, _)| *seen != version) {
                    *rival = Some((version, now + duration));
                }
                LeaseNews::NotYet(format!("another master, `{holder}`, holds Lease `{name}`"))
            }
            (Round::Theirs { holder, .. }, state) => {
                *state = State::Over;
                LeaseNews::Lost(match holder.as_str() {
                    "" => format!("Lease `{name}` was taken from this master"),
                    _ => format!("another master, `{holder}`, has taken Lease `{name}`"),
                })
            }
        }
    }

    fn begin_round(&mut self, at: Instant) {
        let run_out = match &self.state {
            State::Wanted(Some((version, until))) if *until <= at => Some(version.clone()),
            _ => None,
        };
        let (claimant, renewing) = (self.claimant.clone(), self.was_won());
        let at = at.max(self.quiet_until);
        let round = async move {
            sleep_until(at).await;
            match timeout(claimant.patience(), claimant.write(renewing, run_out)).await {
                Ok(result) => result.unwrap_or_else(|error| Round::Failed(Setback::of(&error))),
                Err(_) => Round::Failed(Setback::timed_out()),
            }
        };
        self.round = Some(round.boxed());
    }
}

impl Claimant {
    fn patience(&self) -> Duration {
        CALL_TIMEOUT.min(self.duration / 2)
    }

    /// Takes or renews the Lease. `run_out` is the version of a rival's Lease that has expired, and
    /// so may be replaced. If two masters write over the same version, the server lets only one
    /// succeed.
    async fn write(&self, renewing: bool, run_out: Option<String>) -> kube::Result<Round> {
        let mut lease = self.api.get_opt(&self.name).await?.unwrap_or_default();
        let (holder, version) = (holder(&lease).to_owned(), lease.resource_version());
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if holder != self.identity {
            // If ours is gone, another master may have come and gone since.
            if renewing || !(holder.is_empty() || version == run_out) {
                let seconds = spec.lease_duration_seconds.and_then(|it| it.try_into().ok());
                let duration = seconds.map_or(self.duration, Duration::from_secs);
                return Ok(Round::Theirs {
                    holder,
                    version: version.unwrap_or_default(),
                    duration,
                });
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        lease.metadata.name = Some(self.name.clone());
        let (sent, params) = (Instant::now(), PostParams::default());
        match version {
            Some(_) => self.api.replace(&self.name, &params, &lease).await?,
            None => self.api.create(&params, &lease).await?,
        };
        Ok(Round::Written { sent })
    }

    async fn delete(&self) -> kube::Result<()> {
        while let Some(lease) = self.api.get_opt(&self.name).await?
            && holder(&lease) == self.identity
        {
            let same =
                Preconditions { uid: lease.uid(), resource_version: lease.resource_version() };
            match self.api.delete(&self.name, &DeleteParams::default().preconditions(same)).await {
                // A renewal that was under way has landed since.
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return result.map(drop),
            }
        }
        Ok(())
    }
}

fn holder(lease: &LeaseObject) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}
