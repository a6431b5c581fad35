//! The ask view, as YARN has it: rows come in with heartbeats, and grants go back with later ones.

use std::mem;

use super::ApplicationId;
use super::application::Application;
use super::engine::{Engine, Timer};
use super::nodes::{Footprint, Lease};
use super::record::ContainerStage as Stage;
use super::table::Table;
use crate::model::message::{Batch, BatchItem, BatchOutcome, Event, View};
use crate::model::{HostId, Locality, Profile, ProfileId, Resources};

/// The most grants in one reply, so that a huge count of tiny containers is served in steps.
const MAX_GRANTS: usize = 1 << 16;

impl Application {
    pub(super) fn table(&mut self, profile: ProfileId, relax: Locality) -> Option<&mut Table> {
        self.tables.iter_mut().find(|table| (table.profile, table.relax) == (profile, relax))
    }

    fn forget_sweeps(&mut self) {
        self.tables.iter_mut().for_each(|table| table.swept = None);
    }
}

impl Engine {
    /// One bad item rejects the whole batch.
    pub(super) fn check_batch(&self, batch: &Batch) -> Result<(), BatchOutcome> {
        for profile in wanted_profiles(batch) {
            let problems = self.problems(profile);
            if !problems.is_empty() {
                let item = BatchItem::Profile(profile.id());
                return Err(BatchOutcome::Rejected(item, problems.join("; ")));
            }
        }
        batch.blacklist_additions().iter().try_for_each(|host| {
            let item = || BatchItem::Blacklist(host.clone());
            host.check().map_err(|error| BatchOutcome::Rejected(item(), error.to_string()))
        })
    }

    fn problems(&self, profile: &Profile) -> Vec<String> {
        let size = profile.container_size();
        let mut problems = self.limits().map_or(Vec::new(), |limits| limits.problems(&size));
        if self.config.view != View::Ask {
            problems.push(format!("the {:?} view takes no asks", self.config.view));
        }
        if size == Resources::new() {
            problems.push("a container needs some resources".into());
        }
        if let Some(label) = profile.label().filter(|label| !self.nodes.knows_label(label)) {
            problems.push(format!("no node has the label `{label}`"));
        }
        problems
    }

    pub(super) fn footprint(&self, profile: &Profile) -> Footprint {
        // YARN's labels partition the cluster, and the default partition is the unlabelled one.
        let label = profile.label().or((self.config.view == View::Ask).then_some(""));
        Footprint::new(profile.container_size(), label, self.limits())
    }

    pub(super) fn apply_batch(&mut self, id: ApplicationId, batch: &Batch) {
        for profile in wanted_profiles(batch) {
            let (footprint, app) = (self.footprint(profile), self.app(id));
            for relax in Locality::ALL {
                if app.table(profile.id(), relax).is_none() {
                    app.tables.push(Table::new(profile.id(), relax, footprint.clone()));
                }
            }
            for table in app.tables.iter_mut().filter(|table| table.profile == profile.id()) {
                (table.footprint, table.priority) = (footprint.clone(), profile.priority());
            }
            app.tables.sort_by_key(Table::rank);
        }

        let (now, app) = (self.now, self.app(id));
        for ask in batch.asks() {
            if let Some(table) = app.table(ask.profile(), ask.relax()) {
                table.set(now, ask.location(), ask.count());
            }
        }
        app.blacklist.extend(batch.blacklist_additions().iter().cloned());
        for host in batch.blacklist_removals() {
            app.blacklist.swap_remove(host);
            app.forget_sweeps();
        }
        if app.tables.iter().any(|table| table.swept.is_none()) {
            self.changed.insert(id);
        }
        batch.releases().iter().for_each(|container| self.release(id, container));
    }

    /// The grants for a reply. Each one's time to lapse starts now.
    pub(super) fn deliver_grants(&mut self, app: ApplicationId) -> Vec<Event> {
        let allocated = mem::take(&mut self.app(app).allocated);
        if allocated.len() >= MAX_GRANTS {
            self.app(app).forget_sweeps();
        }
        let lapse = self.now + self.config.grant_expiry;
        let deliver = |serial| {
            let record =
                self.containers.get_mut(&serial).filter(|it| it.stage == Stage::Allocated)?;
            record.stage = Stage::Granted;
            self.timers.set(Timer::Lapse(serial), Some(lapse));
            record.grant().map(Event::Granted)
        };
        allocated.into_iter().filter_map(deliver).collect()
    }

    pub(super) fn serve_tables(&mut self, app: ApplicationId, freed: &[HostId]) {
        let (now, delay) = (self.now, self.config.locality_delay);
        let mut tables = mem::take(&mut self.app(app).tables);
        for table in &mut tables {
            let swept = table.swept.replace(Locality::Host);
            for level in Locality::ALL {
                if table.opens(level, delay).is_none_or(|opens| opens > now) {
                    break;
                }
                match level {
                    _ if swept >= Some(level) => self.deal(app, table, level, freed.to_vec()),
                    Locality::Anywhere => self.spread(app, table),
                    _ => self.deal(app, table, level, self.named_hosts(table, level)),
                }
                table.swept = Some(level);
            }
        }
        let opens = tables.iter().flat_map(|table| Locality::ALL.map(|to| table.opens(to, delay)));
        self.timers.set(Timer::Relax(app), opens.flatten().filter(|opens| *opens > now).min());
        self.app(app).tables = tables;
    }

    /// The hosts that the rows of `level` cover.
    fn named_hosts(&self, table: &Table, level: Locality) -> Vec<HostId> {
        if level == Locality::Host {
            return table.hosts.keys().filter_map(|host| self.nodes.find(host)).collect();
        }
        self.nodes.roomy_in(table.racks.keys(), &table.footprint)
    }

    /// Gives each of `hosts` one container a lap, for as long as rows and room last.
    fn deal(
        &mut self,
        app: ApplicationId,
        table: &mut Table,
        level: Locality,
        mut hosts: Vec<HostId>,
    ) {
        while !hosts.is_empty() {
            hosts.retain(|&host| {
                let (name, state) = (self.nodes.name(host), &self.applications[app.0]);
                let wanted = table.wants(level, name, self.nodes.rack(host))
                    && !state.blacklist.contains(name)
                    && state.allocated.len() < MAX_GRANTS;
                let lease = wanted.then(|| self.nodes.claim_on(host, &table.footprint)).flatten();
                lease.map(|lease| self.allocate(app, table, level, lease)).is_some()
            });
        }
    }

    fn spread(&mut self, app: ApplicationId, table: &mut Table) {
        let request = table.footprint.avoiding(&self.app(app).blacklist);
        let room = MAX_GRANTS.saturating_sub(self.app(app).allocated.len());
        for lease in self.nodes.claim_up_to(&request, table.total.min(room as u32)) {
            self.allocate(app, table, Locality::Anywhere, lease);
        }
    }

    fn allocate(&mut self, app: ApplicationId, table: &mut Table, level: Locality, lease: Lease) {
        table.take(self.now, level, &lease.name, self.nodes.rack(lease.host));
        let (serial, record) =
            self.open_record(app, None, table.profile, table.footprint.reported.clone());
        (record.stage, record.served) = (Stage::Allocated, Some((table.relax, level)));
        record.lease = Some(lease);
        self.app(app).allocated.push(serial);
    }
}

/// The profiles of which `batch` wants something. Zeros are never checked.
fn wanted_profiles(batch: &Batch) -> impl Iterator<Item = &Profile> {
    let mut ids: Vec<_> =
        batch.asks().iter().filter(|ask| ask.count() > 0).map(|ask| ask.profile()).collect();
    ids.sort_unstable();
    ids.dedup();
    ids.into_iter().filter_map(|id| batch.profile(id))
}
