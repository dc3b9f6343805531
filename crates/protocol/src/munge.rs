//! Bindings to MUNGE, whose library is loaded at run time.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

const EMUNGE_SUCCESS: c_int = 0;
const EMUNGE_SOCKET: c_int = 6;

/// Why MUNGE cannot encode or decode a credential.
#[derive(Debug, thiserror::Error)]
pub enum MungeError {
    /// The library cannot be loaded.
    #[error("MUNGE's libmunge.so.2 is not installed; set key_file at a site without MUNGE")]
    NotInstalled,
    /// The daemon's socket does not respond.
    #[error("cannot connect to MUNGE's daemon; start munged, or set key_file at a site without MUNGE")]
    DaemonUnreachable,
    /// The credential cannot be passed as a C string.
    #[error("the MUNGE credential contains a NUL byte")]
    NulByte,
    /// Any other error, with the text of `munge_strerror`.
    #[error("MUNGE: {0}")]
    Library(String),
}

/// A null context selects the default options.
type Context = *mut c_void;

struct Munge {
    encode: unsafe extern "C" fn(*mut *mut c_char, Context, *const u8, c_int) -> c_int,
    decode: unsafe extern "C" fn(*const c_char, Context, *mut *mut u8, *mut c_int, *mut u32, *mut u32) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    _library: Library,
}

// SAFETY: loading runs only the library's own initializers, and the signatures are those of munge.h.
static MUNGE: LazyLock<Option<Munge>> = LazyLock::new(|| unsafe {
    let library = Library::new("libmunge.so.2").ok()?;
    Some(Munge {
        encode: *library.get("munge_encode").ok()?,
        decode: *library.get("munge_decode").ok()?,
        strerror: *library.get("munge_strerror").ok()?,
        _library: library,
    })
});

impl Munge {
    fn check_status(&self, status: c_int) -> Result<(), MungeError> {
        match status {
            EMUNGE_SUCCESS => Ok(()),
            EMUNGE_SOCKET => Err(MungeError::DaemonUnreachable),
            // SAFETY: munge_strerror returns a static string for any status.
            _ => Err(MungeError::Library(unsafe { CStr::from_ptr((self.strerror)(status)) }.to_string_lossy().into())),
        }
    }
}

pub(crate) struct DecodedCredential {
    /// The user who encoded it.
    pub uid: u32,
    pub payload: Vec<u8>,
}

pub(crate) fn encode_credential(payload: &[u8]) -> Result<String, MungeError> {
    let munge = MUNGE.as_ref().ok_or(MungeError::NotInstalled)?;
    let payload_length = c_int::try_from(payload.len()).expect("the payload is at most a digest");
    let mut credential = null_mut();
    // SAFETY: `payload` has `payload_length` bytes. On success `credential` is a C string that the caller must free.
    unsafe {
        munge.check_status((munge.encode)(&mut credential, null_mut(), payload.as_ptr(), payload_length))?;
        let text = CStr::from_ptr(credential).to_string_lossy().into();
        libc::free(credential.cast());
        Ok(text)
    }
}

/// MUNGE rejects a `credential` that has been decoded before.
pub(crate) fn decode_credential(credential: &str) -> Result<DecodedCredential, MungeError> {
    let munge = MUNGE.as_ref().ok_or(MungeError::NotInstalled)?;
    let credential = CString::new(credential).map_err(|_| MungeError::NulByte)?;
    let mut buffer = null_mut();
    let mut length = 0;
    let mut uid = u32::MAX;
    let mut gid = u32::MAX;
    // SAFETY: every pointer refers to a live value. The caller must free `buffer`, which some failures also set.
    unsafe {
        let status = (munge.decode)(credential.as_ptr(), null_mut(), &mut buffer, &mut length, &mut uid, &mut gid);
        let payload = if buffer.is_null() { &[] } else { std::slice::from_raw_parts(buffer, length as usize) }.to_vec();
        libc::free(buffer.cast());
        munge.check_status(status).map(|()| DecodedCredential { uid, payload })
    }
}
