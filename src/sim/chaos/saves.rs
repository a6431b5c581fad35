//! What a run keeps for its restarts: a whole snapshot, or a checkpoint and the changes since.

use crate::app::{Application, ApplicationChanges, ApplicationSnapshot};
use crate::model::{Error, Time};

/// Saving at every step would take most of a run's time.
const STEPS_PER_SAVE: u32 = 8;

pub(super) struct Saves {
    saves_changes: bool,
    steps: u32,
    log: Option<(ApplicationSnapshot, Vec<ApplicationChanges>)>,
}

impl Saves {
    pub(super) fn new(saves_changes: bool) -> Self {
        Self { saves_changes, steps: 0, log: None }
    }

    /// Call it at each step.
    pub(super) fn record(&mut self, app: &mut Application, now: Time) {
        self.steps += 1;
        if self.saves_changes && self.steps.is_multiple_of(STEPS_PER_SAVE) {
            match &mut self.log {
                Some((_, changes)) => changes.extend(app.save_changes(now).ok().flatten()),
                None => self.log = app.checkpoint(now).ok().map(|it| (it, Vec::new())),
            }
        }
    }

    /// The application's present state, unless its allocator cannot be saved.
    pub(super) fn restorable(
        &mut self,
        app: &mut Application,
        now: Time,
    ) -> Result<Option<ApplicationSnapshot>, Error> {
        let Some((checkpoint, changes)) = self.log.take() else { return Ok(app.save(now).ok()) };
        checkpoint.with_changes(changes.into_iter().chain(app.save_changes(now)?)).map(Some)
    }

    /// Call it when the application is replaced.
    pub(super) fn start_over(&mut self) {
        self.log = None;
    }
}
