//! The sacct columns that jobmeter reads, and their indexes in one table.

use crate::reader::{RecordError, RequiredField, SourceError};

macro_rules! columns {
    ($($column:ident),+ $(,)?) => {
        #[allow(clippy::upper_case_acronyms, reason = "the variants are sacct's field names")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Column { $($column),+ }

        impl Column {
            const ALL: &[Self] = &[$(Self::$column),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$column => stringify!($column)),+ }
            }
        }
    };
}

columns! {
    JobID, JobIDRaw, Cluster, JobName, User, Group, Account, Partition, QOS, State, ExitCode, Reason,
    Submit, Start, End, Elapsed, ElapsedRaw, Suspended, Timelimit, TimelimitRaw,
    AllocCPUS, NCPUS, ReqCPUS, NNodes, AllocNodes, NTasks, NodeList, ReqMem, AllocTRES, ReqTRES, AllocGRES,
    TotalCPU, UserCPU, SystemCPU, AveCPU, MaxRSS, AveDiskRead, AveDiskWrite, ConsumedEnergyRaw,
    TRESUsageInTot, TRESUsageInMax, TRESUsageInMin, TRESUsageOutTot,
    WorkDir, SubmitLine, AdminComment,
    // Aliases for AveRSS and AveVMSize where those are known to come from sacct, and not from sstat.
    MeanTaskPeak, MeanTaskVirtualPeak,
}

/// The columns of every full query, which are also those that users are told to save.
pub(crate) const STANDARD_COLUMNS: &str = "JobID,JobIDRaw,Cluster,User,Group,Account,Partition,QOS,State,ExitCode,\
    Submit,Start,End,Elapsed,Timelimit,AllocCPUS,NNodes,NTasks,NodeList,ReqMem,ReqTRES,AllocTRES,TotalCPU,MaxRSS,\
    TRESUsageInTot,JobName";

/// Ignored columns whose truncated names could be mistaken for those of a [`Column`].
const IGNORED_SIMILAR_COLUMNS: &[&str] =
    &["AveRSS", "AveCPUFreq", "MaxRSSNode", "MaxVMSize", "ReqNodes", "Reserved", "TRESUsageInAve"];
/// In a header, at least one of this many names is a [`Column`].
const MAX_NAMES_PER_KNOWN_COLUMN: usize = 4;

/// What a cell holds, which determines whether it can contain the delimiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellType {
    Scalar,
    FreeText,
    /// `cpu=4,mem=8G`.
    TresList,
    /// Comma-separated names.
    NameList,
}

impl CellType {
    fn from_normalized_name(name: &str) -> Self {
        match name {
            "nodelist" | "partition" | "flags" | "licenses" | "allocgres" | "reqgres" => Self::NameList,
            "jobname" | "workdir" | "submitline" | "constraints" | "extra" | "container" | "wckey" | "stdin"
            | "stdout" | "stderr" => Self::FreeText,
            _ if name.ends_with("comment") => Self::FreeText,
            _ if name.contains("tres") => Self::TresList,
            _ => Self::Scalar,
        }
    }
}

/// Lowercases `name`, and removes its width (`%20`), quotes and spaces.
fn normalize_name(name: &str) -> String {
    let characters = name.chars().take_while(|&character| character != '%').filter(char::is_ascii_alphanumeric);
    characters.map(|character| character.to_ascii_lowercase()).collect()
}

impl Column {
    fn from_normalized_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|column| column.name().eq_ignore_ascii_case(name))
    }

    /// The only column whose name starts with the normalized `prefix`.
    fn from_prefix(prefix: &str) -> Option<Self> {
        let has_prefix = |name: &str| !prefix.is_empty() && name.to_ascii_lowercase().starts_with(prefix);
        let mut candidates = Self::ALL.iter().filter(|column| has_prefix(column.name()));
        let first = *candidates.next()?;
        // The parsers of `Elapsed` and `Timelimit` also accept the values of their `Raw` forms.
        let is_unique = candidates.all(|other| other.name().strip_suffix("Raw") == Some(first.name()));
        (is_unique && !IGNORED_SIMILAR_COLUMNS.iter().copied().any(has_prefix)).then_some(first)
    }

    /// The columns of which any one provides `field`, the preferred one first.
    fn list_providers(field: RequiredField) -> &'static [Self] {
        match field {
            RequiredField::Submit => &[Self::Submit],
            RequiredField::Start => &[Self::Start],
            RequiredField::Duration => &[Self::Elapsed, Self::ElapsedRaw, Self::End],
            RequiredField::Cpus => &[Self::AllocCPUS, Self::NCPUS, Self::AllocTRES],
            RequiredField::Usage => &[Self::TotalCPU, Self::UserCPU, Self::TRESUsageInTot, Self::MaxRSS],
            RequiredField::User => &[Self::User],
            RequiredField::Group => &[Self::Group],
            RequiredField::Account => &[Self::Account],
            RequiredField::Partition => &[Self::Partition],
            RequiredField::Qos => &[Self::QOS],
            RequiredField::Cluster => &[Self::Cluster],
            RequiredField::Nodes => &[Self::NodeList],
            RequiredField::Name => &[Self::JobName],
            RequiredField::State => &[Self::State],
        }
    }

    /// The error for an invalid `value` in this column.
    #[cold]
    pub fn reject_value(self, value: &str) -> RecordError {
        use Column::*;
        let expected = match self {
            JobID => "a number such as 123 or 123_4",
            State => "a job state",
            ExitCode => "a code and a signal such as 1:0",
            Submit | Start | End => "a date and time",
            Elapsed | Suspended | Timelimit | TotalCPU | UserCPU | SystemCPU => "a duration such as 1-02:30:00",
            ReqMem | MaxRSS => "a size such as 512M",
            _ => "an integer",
        };
        RecordError::for_invalid_value(self.name(), value, expected)
    }
}

/// The schema of one table.
#[derive(Debug)]
pub(crate) struct Columns {
    /// The first cell index of each [`Column`].
    indexes: [Option<u16>; Column::ALL.len()],
    /// By cell index.
    pub cell_types: Vec<CellType>,
    /// By cell index; `None` for an ignored column.
    pub known_columns: Vec<Option<Column>>,
}

impl Columns {
    pub fn from_names<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self::resolve_names(names, Column::from_normalized_name)
    }

    /// For the header of a fixed-width table, in which sacct truncates names without a marker.
    pub fn from_truncated_names<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self::resolve_names(names, |name| Column::from_normalized_name(name).or_else(|| Column::from_prefix(name)))
    }

    fn resolve_names<'a>(names: impl Iterator<Item = &'a str>, find_column: fn(&str) -> Option<Column>) -> Self {
        let mut columns = Self { indexes: [None; _], cell_types: Vec::new(), known_columns: Vec::new() };
        for (name, index) in names.map(normalize_name).zip(0..u16::MAX) {
            let column = find_column(&name);
            if let Some(column) = column {
                columns.indexes[column as usize].get_or_insert(index);
            }
            columns.known_columns.push(column);
            columns.cell_types.push(CellType::from_normalized_name(&name));
        }
        columns
    }

    pub fn len(&self) -> usize {
        self.known_columns.len()
    }

    pub fn contains(&self, column: Column) -> bool {
        self.get_index(column).is_some()
    }

    #[inline]
    pub fn get_index(&self, column: Column) -> Option<usize> {
        self.indexes[column as usize].map(usize::from)
    }

    pub fn get_id_index(&self) -> Option<usize> {
        self.get_index(Column::JobID).or(self.get_index(Column::JobIDRaw))
    }

    /// Whether the names are a header, as opposed to a sentence or a row that contains one column name.
    pub fn is_header(&self) -> bool {
        let known_count = self.known_columns.iter().flatten().count();
        (known_count >= 2 && known_count * MAX_NAMES_PER_KNOWN_COLUMN >= self.len())
            || (self.len() <= 2 && self.get_id_index().is_some())
    }

    /// Fails if the table has no column for the job id or for one of `fields`.
    pub fn check_fields(&self, fields: &[RequiredField]) -> Result<(), SourceError> {
        let missing_names: Vec<_> = if self.get_id_index().is_none() {
            vec![Column::JobID.name()]
        } else {
            let providers = fields.iter().copied().map(Column::list_providers);
            let missing = providers.filter(|columns| !columns.iter().any(|&column| self.contains(column)));
            missing.map(|columns| columns[0].name()).collect()
        };
        if missing_names.is_empty() {
            return Ok(());
        }
        Err(SourceError::Invalid(format!(
            "a required column is missing: {}. Save the jobs with: sacct -P -D -S DATE -o {STANDARD_COLUMNS}",
            missing_names.join(", ")
        )))
    }
}
