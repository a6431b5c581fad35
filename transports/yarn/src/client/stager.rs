//! Gets a submission's files to where the nodes can read them, and removes them again.

use std::collections::BTreeMap;

use wharfinger::app::{StagingArea, Submission};
use wharfinger::launch::LaunchFile;

use crate::config::YarnConfig;
use crate::credentials::Credentials;
use crate::error::{Error, Result};
use crate::hdfs::{self, NameNode};
use crate::ids::ApplicationId;
use crate::launch::files;
use crate::staging::Staging;

#[derive(Debug, Default)]
pub(super) struct Stager {
    pub(super) store: Option<Box<dyn Staging>>,
    pub(super) keep: bool,
}

impl Stager {
    /// Makes the application's directory. After an error there is nothing of ours to remove.
    pub(super) fn create(&mut self, id: ApplicationId) -> Result<StagingArea> {
        let area = match &mut self.store {
            Some(store) => store.create(id).map_err(Error::from_staging)?,
            None => StagingArea::new("/nowhere"),
        };
        Ok(area.with_readable(hdfs::LOCATION))
    }

    /// The submission with each file where the nodes will read it, and with its size and time.
    pub(super) fn stage(
        &mut self,
        submission: &Submission,
        area: &StagingArea,
        config: &YarnConfig,
        credentials: &Credentials,
    ) -> Result<Submission> {
        let plan = submission.plan(area)?;
        for upload in plan.uploads() {
            let Some(store) = &mut self.store else {
                let link = upload.source().link();
                return Err(Error::Invalid(format!(
                    "file `{link}` must be staged, so the client needs `with_staging`"
                )));
            };
            store.upload(upload).map_err(Error::from_staging)?;
        }
        let mut name_nodes = BTreeMap::new();
        plan.finish(|file| match self.describe(file)? {
            file if file.modified_ms().is_some() => Ok(file),
            file if files::is_local(&file) => files::describe_local(file),
            file if hdfs::holds(&file) => {
                let service = config.name_service(file.authority())?;
                name_nodes
                    .entry(service.authority.clone())
                    .or_insert_with(|| NameNode::new(config, &service, credentials))
                    .describe(file)
            }
            file => {
                Err(Error::Invalid(format!("file `{}` needs its time of last change", file.link())))
            }
        })
    }

    /// Files that are left behind must not hide how the application ended.
    pub(super) fn tidy(&mut self, id: ApplicationId) {
        let store = self.store.as_mut().filter(|_| !self.keep);
        if let Some(Err(error)) = store.map(|store| store.clean(id)) {
            tracing::warn!(%id, %error, "cannot remove the staged files");
        }
    }

    fn describe(&mut self, file: LaunchFile) -> Result<LaunchFile> {
        match (file.modified_ms(), &mut self.store) {
            (None, Some(store)) => store.describe(file).map_err(Error::from_staging),
            _ => Ok(file),
        }
    }
}
