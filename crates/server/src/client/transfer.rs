//! The client's half of PUT and GET: the files themselves.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzEncoder;
use serde::Deserialize;
use snowmelt::Upload;
use ureq::http::StatusCode;

use super::session::{RemoteAnswer, RemoteColumn, RemoteSession, TextRows};
use crate::driver::ONLY_IF_NEW;
use crate::failure::Result;
use crate::private_file::failed;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Put {
    #[serde(rename = "src_locations")]
    path: [String; 1],
    auto_compress: bool,
    stage_info: StageInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StageInfo {
    presigned_url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Get {
    #[serde(rename = "src_locations")]
    names: Vec<String>,
    presigned_urls: Vec<String>,
    local_location: String,
}

fn answer(columns: [(&str, &str); 3], rows: TextRows) -> RemoteAnswer {
    let columns = columns.map(|(name, kind)| RemoteColumn { name: name.into(), kind: kind.into() });
    RemoteAnswer { columns: columns.into(), rowset: Some(rows), ..RemoteAnswer::default() }
}

/// What to send of a file, and whether that is a compressed copy.
fn contents(path: &Path, may_compress: bool) -> io::Result<(File, bool)> {
    let mut file = File::open(path)?;
    let mut start = Vec::new();
    (&mut file).take(8).read_to_end(&mut start)?;
    file.rewind()?;
    if !may_compress || Upload::is_compressed(&start) {
        return Ok((file, false));
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut GzEncoder::new(file, Compression::fast()), &mut copy)?;
    copy.rewind().map(|()| (copy, true))
}

impl RemoteSession {
    pub(super) fn put(&self, put: Put, directory: &Path) -> Result<RemoteAnswer> {
        let url = self.own_url(&put.stage_info.presigned_url)?;
        let mut rows = Vec::new();
        for path in Upload::local_files(&directory.join(&put.path[0]))? {
            let (file, is_copy) =
                contents(&path, put.auto_compress).map_err(|cause| failed("read", &path, cause))?;
            let source = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let target = format!("{source}{}", if is_copy { ".gz" } else { "" });
            let request =
                self.client.agent.put(&url).query("name", &target).header(ONLY_IF_NEW, "0");
            let status = match self.client.succeeded(request.send(file)) {
                Err(failure) if failure.status == StatusCode::PRECONDITION_FAILED => "SKIPPED",
                sent => sent.map(|_| "UPLOADED")?,
            };
            rows.push([source, target, status.into()].map(Some).into());
        }
        Ok(answer([("source", "text"), ("target", "text"), ("status", "text")], rows))
    }

    pub(super) fn get(&self, get: Get, directory: &Path) -> Result<RemoteAnswer> {
        let directory = directory.join(get.local_location);
        let mut rows = Vec::new();
        for (name, url) in get.names.into_iter().zip(get.presigned_urls) {
            let path = directory.join(Path::new(&name).file_name().unwrap_or_default());
            let mut response =
                self.client.succeeded(self.client.agent.get(self.own_url(&url)?).call())?;
            // It gets its name only once it is whole.
            let mut save = || {
                fs::create_dir_all(&directory)?;
                let mut draft =
                    tempfile::Builder::new().make_in(&directory, |it| File::create_new(it))?;
                let size = io::copy(&mut response.body_mut().as_reader(), &mut draft)?;
                draft.persist(&path).map(|_| size).map_err(io::Error::from)
            };
            let size = save().map_err(|cause| failed("write", &path, cause))?;
            rows.push([name, size.to_string(), "DOWNLOADED".into()].map(Some).into());
        }
        Ok(answer([("file", "text"), ("size", "fixed"), ("status", "text")], rows))
    }
}
