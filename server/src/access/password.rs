//! Passwords as the configuration has them: in the clear, or hashed with Argon2.

use std::fmt;
use std::sync::Arc;

use argon2::{Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

/// A hash that asks for more would let a few logins exhaust the machine.
const MAX_MEMORY_KIB: u32 = 1 << 20;
const MAX_PASSES: u32 = 64;

/// Has one length for every password, so that comparing takes the same time for all.
type Digest = [u8; 32];

/// Why a password cannot be used. It never quotes the password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PasswordError(&'static str);

/// The text to put in a users file in place of `password`.
pub fn hash_password(password: &str) -> Result<String, PasswordError> {
    let hash = Argon2::default().hash_password(password.as_bytes());
    hash.map(|hash| hash.to_string()).map_err(|_| PasswordError("the system gave no random salt"))
}

#[derive(Clone)]
pub(crate) enum Password {
    Clear(Digest),
    Hashed(Arc<Hashed>),
}

pub(crate) struct Hashed {
    hash: PasswordHash,
    /// The password that has fitted, so that only a user's first login is slow.
    proven: Mutex<Option<Digest>>,
}

impl Password {
    pub(crate) fn parse(text: &str) -> Result<Self, PasswordError> {
        if text.starts_with("ENC(") && text.ends_with(')') {
            return Err(PasswordError(
                "it is encrypted with Jasypt, which is not supported; replace it with a hash from `cairnmq passwd`",
            ));
        }
        if !text.starts_with("$argon2") {
            return Ok(Self::Clear(Sha256::digest(text).into()));
        }
        let broken =
            PasswordError("its Argon2 hash is incomplete or too costly; make one with `cairnmq passwd`");
        let hash = PasswordHash::new(text.trim_end()).map_err(|_| broken.clone())?;
        let is_known = matches!(hash.algorithm.as_str(), "argon2id" | "argon2i" | "argon2d");
        let is_cheap = |it: Params| it.m_cost() <= MAX_MEMORY_KIB && it.t_cost() <= MAX_PASSES;
        if !is_known || hash.hash.is_none() || !Params::try_from(&hash).is_ok_and(is_cheap) {
            return Err(broken);
        }
        Ok(Self::Hashed(Arc::new(Hashed { hash, proven: Mutex::new(None) })))
    }

    /// One that costs as much to check, and shares nothing that this one has learned.
    pub(super) fn decoy(&self) -> Self {
        let Self::Hashed(hashed) = self else { return self.clone() };
        let mut hash = hashed.hash.clone();
        // No password may fit it quickly, or the time would tell that it is some user's.
        hash.hash = argon2::password_hash::phc::Output::new(&[0; 32]).ok();
        Self::Hashed(Arc::new(Hashed { hash, proven: Mutex::new(None) }))
    }

    /// Whether `given` fits, if that can be told without hashing.
    pub(super) fn fits_quickly(&self, given: &[u8]) -> Option<bool> {
        match self {
            Self::Clear(digest) => Some(digest.ct_eq(&Sha256::digest(given)).into()),
            Self::Hashed(hashed) => {
                let proven = (*hashed.proven.lock())?;
                bool::from(proven.ct_eq(&hashed.digest(given))).then_some(true)
            }
        }
    }

    /// Whether `given` fits. This may take tens of milliseconds.
    pub(super) fn fits(&self, given: &[u8]) -> bool {
        let known = self.fits_quickly(given);
        let Self::Hashed(hashed) = self else { return known == Some(true) };
        let fits = known.unwrap_or_else(|| Argon2::default().verify_password(given, &hashed.hash).is_ok());
        if fits {
            *hashed.proven.lock() = Some(hashed.digest(given));
        }
        fits
    }
}

impl Hashed {
    fn digest(&self, given: &[u8]) -> Digest {
        let salt = self.hash.salt.as_ref().map_or(&[][..], AsRef::as_ref);
        Sha256::new().chain_update(salt).chain_update(given).finalize().into()
    }
}

impl PartialEq for Password {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Clear(a), Self::Clear(b)) => a == b,
            (Self::Hashed(a), Self::Hashed(b)) => a.hash == b.hash,
            _ => false,
        }
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("<hidden>")
    }
}
