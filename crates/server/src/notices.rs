//! Collects the engine's notices during one request.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use engine::{Notice, Observer};

#[derive(Default)]
pub(crate) struct NoticeLog {
    messages: Mutex<Vec<String>>,
    has_failure: AtomicBool,
}

impl NoticeLog {
    pub fn get_messages(&self) -> Vec<String> {
        self.messages.lock().expect("no thread panics with the lock").clone()
    }

    /// Whether the result lacks something.
    pub fn has_failure(&self) -> bool {
        self.has_failure.load(Ordering::Relaxed)
    }
}

impl Observer for NoticeLog {
    fn notify(&self, notice: &Notice) {
        self.messages.lock().expect("no thread panics with the lock").push(notice.to_string());
        self.has_failure.fetch_or(notice.is_failure(), Ordering::Relaxed);
    }
}
