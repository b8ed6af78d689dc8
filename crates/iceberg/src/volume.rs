//! The directory that holds all of a table's files. Metadata names them by whole URLs, and none that lies outside is opened.

use std::io::Write;

use snowmelt_database::blocking;
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::location::StageLocation;
use snowmelt_stages::roots::split_url;
use snowmelt_types::{Error, ErrorKind, Result};

#[derive(Clone)]
pub struct Volume {
    pub place: StageLocation,
    /// Its URL, with a closing slash. The second is as it was written, where that has links in it.
    urls: [String; 2],
}

/// Writers spell one place in several ways. A path with no root stays as it is.
fn normal(url: &str) -> String {
    match split_url(url) {
        (scheme, rest) if ["s3a", "s3n", "s3compat"].contains(&&*scheme) => format!("s3://{rest}"),
        (scheme, rest) if scheme != "file" => format!("{scheme}://{rest}"),
        (_, rest) => match rest.strip_prefix("file:").unwrap_or(rest) {
            path if path.starts_with('/') => format!("file://{path}"),
            path => path.trim_start_matches("./").into(),
        },
    }
}

impl Volume {
    pub fn new(place: StageLocation, url: &str) -> Self {
        Self {
            urls: [normal(&place.name), format!("{}/", normal(url).trim_end_matches('/'))],
            place,
        }
    }

    /// The URL of the bucket that a file is in, if it is in one.
    pub fn bucket_of(location: &str) -> Option<String> {
        Some(format!("s3://{}", normal(location).strip_prefix("s3://")?.split('/').next()?))
    }

    pub fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.urls[0])
    }

    /// The path within the volume.
    pub(crate) fn path_of(&self, location: &str) -> Result<String> {
        let url = normal(location);
        let path = self
            .urls
            .iter()
            .find_map(|own| url.strip_prefix(own))
            .or(Some(&*url).filter(|it| !it.contains("://")));
        path.map(String::from).ok_or_else(|| {
            Error::invalid(format!(
                "The file '{location}' is outside the external volume, which is '{}'.",
                self.urls[0]
            ))
        })
    }

    pub(crate) async fn file(&self, location: &str) -> Result<StagedFile> {
        let path = self.path_of(location)?;
        let found = self.place.find(&path).await?.filter(|file| !file.is_stream());
        found.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("The file '{}' does not exist.", self.url_of(&path)),
            )
        })
    }

    /// The whole of a small file.
    pub(crate) async fn read(&self, location: &str) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 1 << 30;
        match self.file(location).await? {
            file if file.size > MAX_BYTES => {
                Err(crate::damaged(location, "it has more than the 1 GiB that metadata may have"))
            }
            file => file.bytes(0..file.size).await,
        }
    }

    /// The file is durable and whole when it appears.
    pub(crate) async fn write(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        let (place, path) = (self.place.clone(), path.to_owned());
        blocking(move || {
            let draft = place.draft(&path)?;
            draft.file()?.write_all(&bytes).map_err(|cause| draft.unwritable(cause))?;
            draft.publish().map(drop)
        })
        .await
    }
}
