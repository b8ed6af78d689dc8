//! A PUT or a GET from a driver, whose files are on another machine and travel after the statement has ended.

use std::io::{self, Read};
use std::sync::Weak;

use snowmelt_catalog::Id;
use snowmelt_database::Database;
use snowmelt_sql::statement::Put;
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::location::StageLocation;
use snowmelt_stages::roots::split_url;
use snowmelt_types::{Error, ErrorKind, Result};

/// A PUT whose files are on the caller's machine.
#[derive(Clone, Debug)]
pub struct PendingPut {
    pub put: Put,
    pub place: StageLocation,
    /// The stage or the table that the place belongs to.
    pub owner: Option<Id>,
    pub database: Weak<Database>,
}

#[derive(Clone, Debug)]
pub struct PendingGet {
    /// On the caller's machine.
    pub directory: String,
    /// Each with the name that it gets there.
    pub files: Vec<(String, StagedFile)>,
}

impl PendingPut {
    pub fn path(&self) -> &str {
        split_url(&self.put.path).1
    }

    pub fn store(&self, name: &str, mut contents: impl Read) -> Result<()> {
        let target = self.place.inside(name);
        let draft = self.place.draft(&target)?;
        io::copy(&mut contents, &mut draft.file()?).map_err(|cause| draft.unwritable(cause))?;
        let catalog = self.database.upgrade().ok_or_else(Error::cancelled)?.state().catalog;
        if self.owner.is_some_and(|id| catalog.live(id).is_none()) {
            return Err(Error::new(
                ErrorKind::NotFound,
                "The stage was dropped or replaced during the upload.",
            ));
        }
        if self.put.overwrites || !self.place.holds(&target)? {
            return draft.publish().map(drop);
        }
        match futures::executor::block_on(self.place.find(&target))? {
            Some(staged) if draft.equals(&staged)? => self.place.secure(&target),
            _ => {
                let problem = format!("Another file is staged as '{}{target}'.", self.place.name);
                Err(Error::new(ErrorKind::AlreadyExists, problem)
                    .with_hint("OVERWRITE = TRUE replaces it."))
            }
        }
    }
}
