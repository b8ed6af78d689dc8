//! The password, of which only an Argon2 hash is stored.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use super::{Digest, TOKEN_PREFIX, digest, secret};
use crate::failure::{Failure, Result};
use crate::private_file::{self, failed};

const FILE: &str = "password";
/// Each takes 19 MiB.
const HASHES_AT_ONCE: usize = 2;

pub struct Password {
    hash: PasswordHash,
    /// The SQL API sends the password with every request, so once it is known, a salted digest in
    /// memory stands in for the slow hash.
    known: OnceLock<Digest>,
    salt: String,
    pub hashing: Arc<Semaphore>,
}

impl Password {
    /// Also gives the password if it had to be generated.
    pub fn open(directory: &Path, given: Option<String>) -> Result<(Self, Option<String>)> {
        let path = directory.join(FILE);
        if let Some(given) = given {
            return Ok((Self::store(&path, &given)?, None));
        }
        let Some(stored) = private_file::read(&path)? else {
            let generated = secret();
            return Ok((Self::store(&path, &generated)?, Some(generated)));
        };
        let damaged = |_| failed("read", &path, "it holds no hash. Delete it for a new password");
        Ok((Self::new(PasswordHash::new(stored.trim()).map_err(damaged)?), None))
    }

    fn new(hash: PasswordHash) -> Self {
        let hashing = Arc::new(Semaphore::new(HASHES_AT_ONCE));
        Self { hash, known: OnceLock::new(), salt: secret(), hashing }
    }

    fn store(path: &Path, password: &str) -> Result<Self> {
        // Such a password could not be told from a token, or would not survive a header.
        if password.is_empty()
            || password.trim() != password
            || password.contains(char::is_control)
            || password.starts_with(TOKEN_PREFIX)
        {
            return Err(Failure::malformed(format!(
                "A password cannot be empty, start or end with a space, hold a control character, \
                 or start with '{TOKEN_PREFIX}'."
            )));
        }
        let hash = Argon2::default().hash_password(password.as_bytes());
        let stored = Self::new(hash.map_err(Failure::internal)?);
        private_file::write(path, &format!("{}\n", stored.hash))?;
        stored.known.get_or_init(|| stored.salted(password));
        Ok(stored)
    }

    fn salted(&self, password: &str) -> Digest {
        digest(format!("{}{password}", self.salt))
    }

    pub async fn matches(&self, password: &str) -> bool {
        let salted = self.salted(password);
        if let Some(known) = self.known.get() {
            return *known == salted;
        }
        let permit = self.hashing.clone().acquire_owned().await;
        let hash = self.hash.clone();
        let password = password.to_owned();
        let verified = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()
        });
        verified.await.unwrap_or(false) && *self.known.get_or_init(|| salted) == salted
    }
}
