//! Formats a request as submit options, and edits the directives of a job script.

use std::ops::Range;

use model::{ResourceRequest, SchedulerKind};

use crate::registry::{BACKENDS, get_backend};
use crate::syntax::{Directives, RequestChange, RequestSyntax, Setting};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MPI_LAUNCHERS: [&str; 3] = ["mpirun", "mpiexec", "srun"];

fn get_syntax(scheduler: Option<SchedulerKind>) -> &'static dyn RequestSyntax {
    get_backend(scheduler).syntax
}

fn compute_settings(original: &ResourceRequest, advised: &ResourceRequest, directives: &Directives) -> Vec<Setting> {
    get_syntax(advised.scheduler).compute_settings(RequestChange { original, advised, directives })
}

/// The submit command's options for `advised`. Values are shell-quoted, since a job's owner controls parts of them.
pub fn format_options(original: &ResourceRequest, advised: &ResourceRequest, script: Option<&Script>) -> String {
    let no_directives = Directives::default();
    let settings = compute_settings(original, advised, script.map_or(&no_directives, |script| &script.directives));
    let syntax = get_syntax(advised.scheduler);
    let options =
        settings.into_iter().map(|setting| syntax.format_option(setting.name, &quote_for_shell(setting.value)));
    options.collect::<Vec<_>>().join(" ")
}

fn quote_for_shell(value: String) -> String {
    let is_safe = value.chars().all(|character| character.is_ascii_alphanumeric() || "=:+,._-".contains(character));
    if is_safe { value } else { format!("'{}'", value.replace('\'', r"'\''")) }
}

/// The submit command's option for the array tasks `indexes`, such as `1-3,7`.
pub fn format_array_option(scheduler: Option<SchedulerKind>, indexes: &str) -> String {
    get_syntax(scheduler).format_array_option(indexes)
}

/// A job script in any ASCII-compatible encoding, with its parsed directives.
pub struct Script {
    bytes: Vec<u8>,
    directives: Directives,
    /// The offset after the last directive line or the `#!` line, where directives are inserted.
    header_end: usize,
    syntax: &'static dyn RequestSyntax,
}

/// The byte ranges of the words in `script[line]`, up to a comment. A quoted word keeps its quotes.
fn split_words(script: &[u8], line: Range<usize>) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut word_start = None;
    let mut open_quote = None;
    // The appended space terminates the last word.
    for (offset, &byte) in (line.start..).zip(script[line.clone()].iter().chain(b" ")) {
        match (byte, open_quote) {
            (b'"' | b'\'', None) => open_quote = Some(byte),
            (_, Some(quote)) if byte == quote => open_quote = None,
            (b'#', None) if word_start.is_none() => break,
            _ => {}
        }
        if byte.is_ascii_whitespace() && (open_quote.is_none() || offset == line.end) {
            words.extend(word_start.take().map(|start| start..offset));
        } else {
            word_start.get_or_insert(offset);
        }
    }
    words
}

/// Appends the directives of the options in `script[line]`: `--name=value`, `-nvalue` or `-n value`.
fn parse_directive_line(script: &[u8], line: Range<usize>, syntax: &dyn RequestSyntax, directives: &mut Directives) {
    let words = split_words(script, line);
    for (index, word) in words.iter().enumerate() {
        let separate_value = words.get(index + 1).filter(|next_word| script[next_word.start] != b'-');
        let (name, mut value) = match &script[word.clone()] {
            text @ [b'-', b'-', ..] if let Some(equals) = memchr::memchr(b'=', text) => {
                (&text[..equals], word.start + equals + 1..word.end)
            }
            text @ [b'-', letter, _, ..] if *letter != b'-' => (&text[..2], word.start + 2..word.end),
            text @ [b'-', _, ..] if let Some(value) = separate_value => (text, value.clone()),
            _ => continue,
        };
        if value.len() >= 2 && matches!(script[value.start], b'"' | b'\'') {
            value = value.start + 1..value.end - 1;
        }
        syntax.parse_option(&String::from_utf8_lossy(name), script, value, directives);
    }
}

impl Script {
    /// Parses the directives of `scheduler`, or without one, of the first scheduler whose directives occur.
    pub fn parse(bytes: Vec<u8>, scheduler: Option<SchedulerKind>) -> Self {
        let has_prefix =
            |prefix: &str| bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(prefix.as_bytes()));
        let detect_scheduler =
            || Some(BACKENDS.iter().find(|backend| has_prefix(backend.syntax.directive_prefix()))?.kind);
        let syntax = get_syntax(scheduler.or_else(detect_scheduler));
        let prefix = syntax.directive_prefix().as_bytes();
        let mut directives = Directives::default();
        let mut header_end = 0;
        let mut line_end = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        for line in bytes[line_end..].split_inclusive(|&byte| byte == b'\n') {
            let line_start = line_end;
            line_end += line.len();
            if line.starts_with(prefix) {
                parse_directive_line(&bytes, line_start + prefix.len()..line_end, syntax, &mut directives);
                header_end = line_end;
            } else if line.starts_with(b"#!") {
                header_end = line_end;
            } else if line.trim_ascii().first().is_some_and(|&byte| byte != b'#') {
                // Schedulers ignore directives after the first command.
                break;
            }
        }
        Self { bytes, directives, header_end, syntax }
    }

    /// The job name that the directives set.
    pub fn job_name(&self) -> Option<&str> {
        self.syntax.find_job_name(&self.directives)
    }

    /// The unmodified script.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Adds to `request` what a job's record lacks: the form of its memory request, and its MPI ranks.
    pub fn complete_request(&self, request: &mut ResourceRequest) {
        request.memory_form = self.syntax.find_memory_form(&self.directives).or(request.memory_form);
        let body = &self.bytes[self.header_end..];
        if MPI_LAUNCHERS.iter().any(|launcher| memchr::memmem::find(body, launcher.as_bytes()).is_some()) {
            request.task_count = request.task_count.max(self.syntax.count_default_ranks(&self.directives, request));
        }
    }

    /// The script with the `advised` request. Only changed values are replaced, and missing directives appended.
    pub fn apply_advice(&self, original: &ResourceRequest, advised: &ResourceRequest) -> Vec<u8> {
        let (header, body) = self.bytes.split_at(self.header_end);
        let line_terminator = if header.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        let mut settings = compute_settings(original, advised, &self.directives);
        settings.retain(|setting| setting.is_changed);
        let mut edited = header.to_vec();
        // In reverse, so that a replacement doesn't shift the ranges that remain.
        for directive in self.directives.0.iter().rev() {
            if let Some(setting) = settings.iter().find(|setting| setting.name == directive.name) {
                edited.splice(directive.value_range.clone(), setting.value.bytes());
            }
        }
        settings.retain(|setting| !self.directives.contains(setting.name));
        if !settings.is_empty() && header.last().is_some_and(|&byte| byte != b'\n') {
            edited.push(b'\n');
        }
        for setting in settings {
            let option = self.syntax.format_option(setting.name, &setting.value);
            edited.extend(format!("{} {option}{line_terminator}", self.syntax.directive_prefix()).bytes());
        }
        edited.extend_from_slice(body);
        edited
    }
}

#[cfg(test)]
mod tests {
    use model::{GIB, MIB, MemoryForm};

    use super::*;
    use crate::registry::find_kind;

    /// The original request and the advised one.
    fn create_requests(scheduler_name: &str, chunks: &str) -> [ResourceRequest; 2] {
        let original = ResourceRequest {
            scheduler: find_kind(scheduler_name),
            node_count: 1,
            cpu_count: Some(4),
            memory_bytes: Some(4 * GIB),
            time_limit_seconds: Some(7200),
            chunks: chunks.into(),
            ..ResourceRequest::default()
        };
        let advised = ResourceRequest {
            cpu_count: Some(1),
            memory_bytes: Some(900 * MIB),
            time_limit_seconds: Some(600),
            ..original.clone()
        };
        [original, advised]
    }

    fn edit_script(scheduler_name: &str, text: &[u8]) -> Vec<u8> {
        let script = Script::parse(text.into(), find_kind(scheduler_name));
        let [mut original, mut advised] = create_requests(scheduler_name, "select=1:ncpus=4:mem=4gb");
        script.complete_request(&mut original);
        script.complete_request(&mut advised);
        script.apply_advice(&original, &advised)
    }

    #[test]
    fn options_use_each_schedulers_syntax() {
        let format_advice = |scheduler_name, chunks| {
            let [original, advised] = create_requests(scheduler_name, chunks);
            format_options(&original, &advised, None)
        };
        assert_eq!(format_advice("slurm", ""), "--ntasks=1 --cpus-per-task=1 --mem=900M --time=00:10:00");
        assert_eq!(
            format_advice("pbs", "select=1:ncpus=4:mem=4gb:model=x"),
            "-l select=1:ncpus=1:mem=900mb:model=x -l walltime=00:10:00"
        );
        assert_eq!(
            format_advice("torque", "nodes=1:ppn=4:$(x)"),
            "-l nodes='1:ppn=1:$(x)' -l mem=900mb -l walltime=00:10:00"
        );
    }

    #[test]
    fn edit_preserves_all_other_bytes() {
        assert_eq!(
            edit_script("slurm", b"#!/bin/sh\r\n#SBATCH -c4   --mem-per-cpu \"1G\" # --time=1 \xff\r\n##SBATCH -t 5\r\nrun\r\n#SBATCH -c 9"),
            b"#!/bin/sh\r\n#SBATCH -c1   --mem-per-cpu \"900M\" # --time=1 \xff\r\n#SBATCH --time=00:10:00\r\n##SBATCH -t 5\r\nrun\r\n#SBATCH -c 9"
        );
        assert_eq!(edit_script("slurm", b"#SBATCH -t -t120 --mem=4G"), b"#SBATCH -t -t00:10:00 --mem=900M");
        assert_eq!(edit_script("slurm", b"#SBATCH -n 4 -t 120 --mem=4G"), b"#SBATCH -n 1 -t 00:10:00 --mem=900M");
        assert_eq!(
            edit_script("pbs", b"#PBS -l ncpus=4,mem=4gb,walltime=2:00:00\n"),
            b"#PBS -l ncpus=1,mem=900mb,walltime=00:10:00\n"
        );
        assert_eq!(
            edit_script("pbs", b"#PBS -lselect=ncpus=4\nx"),
            b"#PBS -lselect=ncpus=1:mem=900mb\n#PBS -l walltime=00:10:00\nx"
        );
    }

    #[test]
    fn fewer_cpus_keep_the_total_of_a_per_cpu_memory_request() {
        let [mut original, mut advised] = create_requests("slurm", "");
        original.memory_form = Some(MemoryForm::PerCpu);
        advised.memory_form = Some(MemoryForm::PerCpu);
        advised.memory_bytes = original.memory_bytes;
        assert!(format_options(&original, &advised, None).contains("--cpus-per-task=1 --mem-per-cpu=4G"));
    }
}
