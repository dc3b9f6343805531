//! The interface to a scheduler's syntax for resource requests.

use std::ops::Range;

use model::{MemoryForm, ResourceRequest};

/// One option or resource in a job script.
pub(crate) struct Directive {
    pub name: String,
    pub value: String,
    /// The value's byte range in the script.
    pub value_range: Range<usize>,
}

/// A script's directives, in order. Empty if the script is not available.
#[derive(Default)]
pub(crate) struct Directives(pub Vec<Directive>);

impl Directives {
    /// Appends a directive whose value is `script[value_range]`.
    pub fn push(&mut self, name: &str, script: &[u8], value_range: Range<usize>) {
        let value = String::from_utf8_lossy(&script[value_range.clone()]).into_owned();
        self.0.push(Directive { name: name.into(), value, value_range });
    }

    /// The value of the last directive with this `name`, which overrides earlier ones.
    pub fn get_value(&self, name: &str) -> Option<&str> {
        Some(&self.0.iter().rfind(|directive| directive.name == name)?.value)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.get_value(name).is_some()
    }
}

/// One option or resource of an advised request.
pub(crate) struct Setting {
    /// As in [`Directive::name`].
    pub name: &'static str,
    pub value: String,
    /// The script must be edited to get this value.
    pub is_changed: bool,
}

/// An original request, and the advised replacement.
#[derive(Clone, Copy)]
pub(crate) struct RequestChange<'a> {
    pub original: &'a ResourceRequest,
    pub advised: &'a ResourceRequest,
    /// From the script of the original request.
    pub directives: &'a Directives,
}

impl RequestChange<'_> {
    pub fn changes_cpus(self) -> bool {
        self.original.cpu_count != self.advised.cpu_count
    }

    pub fn changes_gpus(self) -> bool {
        self.original.gpu_count != self.advised.gpu_count
    }

    pub fn changes_memory(self) -> bool {
        self.original.memory_bytes != self.advised.memory_bytes
    }

    pub fn changes_time_limit(self) -> bool {
        self.original.time_limit_seconds != self.advised.time_limit_seconds
    }
}

/// Reads and writes resource requests, on a submit command line and in a script.
pub(crate) trait RequestSyntax: Sync {
    /// What a script's directive lines start with, such as `#SBATCH`.
    fn directive_prefix(&self) -> &'static str;

    /// Appends the directives of one `option`, whose value is `script[value_range]`.
    fn parse_option(&self, option: &str, script: &[u8], value_range: Range<usize>, directives: &mut Directives);

    /// The job name that `directives` set.
    fn find_job_name<'a>(&self, directives: &'a Directives) -> Option<&'a str>;

    /// The form of the memory request, if `directives` determine it.
    fn find_memory_form(&self, directives: &Directives) -> Option<MemoryForm>;

    /// The number of ranks that an MPI launcher starts by default, if `directives` determine it.
    fn count_default_ranks(&self, directives: &Directives, request: &ResourceRequest) -> Option<u32>;

    /// The settings that express the advised request, in the style of the existing directives.
    fn compute_settings(&self, change: RequestChange) -> Vec<Setting>;

    /// A setting as an option of the submit command.
    fn format_option(&self, name: &str, value: &str) -> String;

    /// The option that submits the array tasks `indexes`, such as `1-3,7`.
    fn format_array_option(&self, indexes: &str) -> String;
}
