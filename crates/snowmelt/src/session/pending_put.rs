//! A PUT that waits for its caller to supply the files.

use std::io::{self, Read};

use snowmelt_sql::statement::Put;
use snowmelt_stages::location::StageLocation;
use snowmelt_stages::roots::split_url;
use snowmelt_types::{Error, ErrorKind, Result};

/// A PUT whose files are on the caller's machine.
#[derive(Clone, Debug)]
pub struct PendingPut {
    pub put: Put,
    pub place: StageLocation,
}

impl PendingPut {
    pub fn path(&self) -> &str {
        split_url(&self.put.path).1
    }

    pub fn store(&self, name: &str, mut contents: impl Read) -> Result<()> {
        let target = self.place.inside(name);
        let draft = self.place.draft(&target)?;
        io::copy(&mut contents, &mut draft.file()?).map_err(|cause| draft.unwritable(cause))?;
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
