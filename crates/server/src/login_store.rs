//! One-time login codes, and the browser sessions that they start. A restart ends them all.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use protocol::{Fingerprint, generate_token};

const CODE_LIFETIME: Duration = Duration::from_mins(5);
const SESSION_LIFETIME: Duration = Duration::from_hours(12);
/// Of codes, and again of sessions. A further one replaces the oldest.
const MAX_TOKENS_PER_USER: usize = 20;

struct Grant {
    user: String,
    expires_at: Instant,
}

impl Grant {
    fn get_valid_user(&self) -> Option<String> {
        (self.expires_at > Instant::now()).then(|| self.user.clone())
    }
}

#[derive(Default)]
struct TokenTable(Mutex<HashMap<Fingerprint, Grant>>);

impl TokenTable {
    fn lock(&self) -> MutexGuard<'_, HashMap<Fingerprint, Grant>> {
        self.0.lock().expect("no thread panics with the lock")
    }

    fn issue_token(&self, user: String, lifetime: Duration) -> String {
        let now = Instant::now();
        let mut grants = self.lock();
        grants.retain(|_, grant| grant.expires_at > now);
        let own_grants: Vec<_> = grants.iter().filter(|(_, grant)| grant.user == user).collect();
        if own_grants.len() >= MAX_TOKENS_PER_USER
            && let Some(oldest) =
                own_grants.iter().min_by_key(|(_, grant)| grant.expires_at).map(|(key, _)| (*key).clone())
        {
            grants.remove(&oldest);
        }
        let token = generate_token();
        grants.insert(Fingerprint::new(&token), Grant { user, expires_at: now + lifetime });
        token
    }
}

#[derive(Default)]
pub(crate) struct LoginStore {
    codes: TokenTable,
    sessions: TokenTable,
}

impl LoginStore {
    pub fn issue_code(&self, user: String) -> String {
        self.codes.issue_token(user, CODE_LIFETIME)
    }

    /// Exchanges a login `code` for a session token.
    pub fn redeem_code(&self, code: &str) -> Option<String> {
        let user = self.codes.lock().remove(&Fingerprint::new(code))?.get_valid_user()?;
        Some(self.sessions.issue_token(user, SESSION_LIFETIME))
    }

    pub fn find_session_user(&self, token: &str) -> Option<String> {
        self.sessions.lock().get(&Fingerprint::new(token))?.get_valid_user()
    }

    pub fn end_session(&self, token: &str) {
        self.sessions.lock().remove(&Fingerprint::new(token));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_starts_one_session() {
        let store = LoginStore::default();
        let code = store.issue_code("ann".into());
        let token = store.redeem_code(&code).unwrap();
        assert_eq!((store.find_session_user(&token).as_deref(), store.redeem_code(&code)), (Some("ann"), None));
        store.end_session(&token);
        assert_eq!(store.find_session_user(&token), None);
    }

    #[test]
    fn code_past_the_limit_replaces_only_the_same_users_oldest() {
        let store = LoginStore::default();
        let other_code = store.issue_code("bo".into());
        let codes: Vec<_> = (0..=MAX_TOKENS_PER_USER).map(|_| store.issue_code("ann".into())).collect();
        assert!(store.redeem_code(&codes[0]).is_none());
        assert!(codes[1..].iter().chain([&other_code]).all(|code| store.redeem_code(code).is_some()));
    }
}
