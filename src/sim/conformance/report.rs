//! The rules of the contract, and which of them held.

use std::collections::BTreeMap;
use std::fmt;

/// One rule of the transport contract. It prints as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rule {
    /// No call blocks.
    NeverBlocks,
    /// News is announced by the waker or by a timeout.
    Wakes,
    /// Polling comes to an end, and the timeout is then in the future.
    NeverSpins,
    /// A registration is answered, and so is its repeat.
    Registers,
    /// Each batch is answered under its own id, and so is its repeat.
    AnswersBatches,
    /// Ask view: asks are granted, under their profile's id and with at least its memory.
    Grants,
    /// Ask view: a row replaces the last one, so that a zero cancels it.
    AbsoluteAsks,
    /// Ask view: a batch that is past the reported limits is rejected by profile, and its zeros are not.
    RejectsOversized,
    /// Ask view: a released container is reported as exited.
    ConfirmsReleases,
    /// A worker that may run only on certain hosts lands on one of them.
    StrictLocality,
    /// Nothing is placed on a blacklisted or avoided host.
    Blacklist,
    /// A worker starts, says so, and runs until it is ended.
    Launches,
    /// A worker's own exit is reported, with its cause and code.
    ReportsExits,
    /// A stopped or deleted worker is reported as exited, and not as having succeeded.
    Stops,
    /// An order to end an unknown container does no harm, and a delete is still confirmed.
    UnknownContainers,
    /// Create view: a repeated create makes no second worker.
    CreatesOnce,
    /// Offer view: free resources are offered, and again after a revive.
    Offers,
    /// Offer view: an offer serves one accept.
    OfferUsedOnce,
    /// Offer view: declined resources are not offered again before their time.
    Declines,
    /// Offer view: no offer comes after a suppress.
    Suppresses,
    /// A list, if one is given, names the live containers and no ended one.
    Lists,
    /// A finish is confirmed, and so is its repeat.
    Finishes,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NeverBlocks => "no call blocks",
            Self::Wakes => "news is announced by the waker or a timeout",
            Self::NeverSpins => "polling ends, with the timeout in the future",
            Self::Registers => "a registration is answered",
            Self::AnswersBatches => "each batch is answered",
            Self::Grants => "asks are granted as they were made",
            Self::AbsoluteAsks => "a row replaces the last one",
            Self::RejectsOversized => "an oversized ask is rejected by profile",
            Self::ConfirmsReleases => "a release is confirmed by an exit",
            Self::StrictLocality => "a strict wish is served on its hosts",
            Self::Blacklist => "nothing is placed on an avoided host",
            Self::Launches => "a worker starts and keeps running",
            Self::ReportsExits => "a worker's exit is reported truthfully",
            Self::Stops => "a stop is confirmed by an exit",
            Self::UnknownContainers => "ending an unknown container is harmless",
            Self::CreatesOnce => "a repeated create makes one worker",
            Self::Offers => "free resources are offered",
            Self::OfferUsedOnce => "an offer serves one accept",
            Self::Declines => "a decline lasts for its time",
            Self::Suppresses => "no offer comes after a suppress",
            Self::Lists => "a list names exactly the live containers",
            Self::Finishes => "a finish is confirmed",
        })
    }
}

/// What a [`Conformance`](super::Conformance) check found. It prints as one line a rule.
///
/// A rule is left out if it is of another view, if it needs something optional that the transport
/// does not give (host names, limits, lists), or if an earlier fault ended the check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ConformanceReport {
    /// The first fault under each rule that was tried.
    findings: BTreeMap<Rule, Option<String>>,
}

impl ConformanceReport {
    /// Whether no rule was broken.
    pub fn passed(&self) -> bool {
        self.broken().next().is_none()
    }

    /// Each broken rule, with what was seen.
    pub fn broken(&self) -> impl Iterator<Item = (Rule, &str)> {
        self.findings.iter().filter_map(|(rule, fault)| Some((*rule, fault.as_deref()?)))
    }

    /// Each rule that was tried and held.
    pub fn held(&self) -> impl Iterator<Item = Rule> {
        self.findings.iter().filter(|(_, fault)| fault.is_none()).map(|(rule, _)| *rule)
    }

    pub(super) fn record(&mut self, rule: Rule, fault: Option<String>) {
        let finding = self.findings.entry(rule).or_default();
        *finding = finding.take().or(fault);
    }
}

impl fmt::Display for ConformanceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|(rule, fault)| match fault {
            None => writeln!(f, "held    {rule:?}: {rule}"),
            Some(seen) => writeln!(f, "BROKEN  {rule:?}: {rule}, but {seen}"),
        })
    }
}
