//! Looks up users and groups in the machine's name service.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;

/// A group's entry lists all of its members.
const GROUP_ENTRY_BYTES: usize = 4 << 20;
const USER_ENTRY_BYTES: usize = 16_384;
const MAX_GROUP_COUNT: usize = 65_536;

/// The effective uid of this process.
pub fn get_effective_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// [`get_user_name`] for the effective uid of this process.
pub fn get_current_user_name() -> String {
    get_user_name(get_effective_uid())
}

/// The login name of `uid`, or the number itself if it has none.
pub fn get_user_name(uid: u32) -> String {
    find_user_name(uid).unwrap_or_else(|| uid.to_string())
}

/// Returns `None` if the name service has no entry for `uid`, or fails.
pub fn find_user_name(uid: u32) -> Option<String> {
    let mut entry = MaybeUninit::uninit();
    let mut buffer = [0; USER_ENTRY_BYTES];
    let mut result = std::ptr::null_mut();
    // SAFETY: all pointers are to live buffers of the stated size, and `result` is dereferenced only if it was set.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut result);
        Some(CStr::from_ptr(result.as_ref()?.pw_name).to_string_lossy().into())
    }
}

fn find_gid(group: &str) -> Option<u32> {
    let group = CString::new(group).ok()?;
    let mut entry = MaybeUninit::uninit();
    let mut buffer = vec![0; GROUP_ENTRY_BYTES];
    let mut result = std::ptr::null_mut();
    // SAFETY: as in `find_user_name`.
    unsafe {
        libc::getgrnam_r(group.as_ptr(), entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut result);
        Some(result.as_ref()?.gr_gid)
    }
}

fn list_user_gids(user: &str) -> Option<Vec<u32>> {
    let user = CString::new(user).ok()?;
    let mut entry = MaybeUninit::uninit();
    let mut buffer = [0; USER_ENTRY_BYTES];
    let mut result = std::ptr::null_mut();
    let mut gids = vec![0; MAX_GROUP_COUNT];
    let mut capacity = MAX_GROUP_COUNT as i32;
    // SAFETY: as in `find_user_name`, and `capacity` is the length of `gids`.
    let gid_count = unsafe {
        libc::getpwnam_r(user.as_ptr(), entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut result);
        libc::getgrouplist(user.as_ptr(), result.as_ref()?.pw_gid, gids.as_mut_ptr(), &mut capacity)
    };
    gids.truncate(usize::try_from(gid_count).ok()?);
    Some(gids)
}

/// Whether `group` is the primary or a supplementary group of `user`; false if either is unknown.
pub fn is_in_group(user: &str, group: &str) -> bool {
    list_user_gids(user).is_some_and(|gids| find_gid(group).is_some_and(|gid| gids.contains(&gid)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNASSIGNED_UID: u32 = 4_000_000_123;

    #[test]
    fn unassigned_uid_has_no_name() {
        assert_eq!([0, UNASSIGNED_UID].map(find_user_name), [Some("root".into()), None]);
        assert_eq!([0, UNASSIGNED_UID].map(get_user_name), ["root", "4000000123"]);
    }

    #[test]
    fn membership_requires_a_known_user_and_group() {
        assert!(is_in_group("root", "root"));
        assert!(!is_in_group("no such user", "root"));
        assert!(!is_in_group("root", "no such group"));
    }
}
