//! Reads a table of users and their groups from a text file or a spreadsheet.

use std::io;
use std::path::Path;

use analysis::usage::Membership;
use calamine::Reader;
use foldhash::HashMap;
use model::{MIB, Text};

use crate::error::{Error, GroupsError, Result};

const MAX_FILE_BYTES: u64 = 64 * MIB;
/// A title and some remarks may precede the header.
const MAX_HEADER_ROW: usize = 30;
const DELIMITERS: &[u8] = b",;\t|: ";
/// The signatures of zip (xlsx, ods) and compound (xls) files.
const WORKBOOK_SIGNATURES: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

// The accepted headings of each column, in order of preference.
const USER_HEADINGS: &[&str] = &["user", "login", "netid", "unixuser", "slurmuser", "uid", "member"];
const GROUP_HEADINGS: &[&str] =
    &["group", "facultygroup", "researchgroup", "faculty", "department", "dept", "lab", "team", "pi"];
const ACCOUNT_HEADINGS: &[&str] = &["account", "slurmaccount", "project"];

type Table = Vec<Vec<String>>;

/// Where a table's data is.
struct TableLayout {
    first_data_row: usize,
    user_column: usize,
    group_column: usize,
    account_column: Option<usize>,
}

const HEADERLESS_LAYOUT: TableLayout =
    TableLayout { first_data_row: 0, user_column: 0, group_column: 1, account_column: Some(2) };

fn find_column(headings: &[String], accepted: &[&str]) -> Option<usize> {
    accepted.iter().find_map(|stem| {
        headings.iter().position(|heading| matches!(heading.strip_prefix(stem), Some("" | "s" | "name" | "id")))
    })
}

fn find_header(table: &Table) -> Option<TableLayout> {
    table.iter().take(MAX_HEADER_ROW).zip(1..).find_map(|(row, first_data_row)| {
        let normalize = |cell: &String| cell.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
        let headings: Vec<String> = row.iter().map(normalize).collect();
        Some(TableLayout {
            first_data_row,
            user_column: find_column(&headings, USER_HEADINGS)?,
            group_column: find_column(&headings, GROUP_HEADINGS)?,
            account_column: find_column(&headings, ACCOUNT_HEADINGS),
        })
    })
}

/// Whether `table` can be read as user, group and optionally account.
fn fits_headerless_layout(table: &Table) -> bool {
    let cell_counts = table.iter().map(|row| row.iter().filter(|cell| !cell.trim().is_empty()).count());
    matches!(cell_counts.max(), Some(2 | 3))
}

fn split_table(text: &str, delimiter: u8) -> Table {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    reader
        .records()
        .flatten()
        .map(|row| row.iter().filter(|cell| delimiter != b' ' || !cell.is_empty()).map(str::to_owned).collect())
        .collect()
}

/// Reads a file of at most `max_bytes`, which may be a pipe.
pub(crate) fn read_bounded(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(std::fs::File::open(path)?, max_bytes + 1), &mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        let message = format!("it is larger than the limit of {} MiB", max_bytes / MIB);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Each sheet of a workbook, or the text split at each delimiter.
fn parse_candidate_tables(bytes: Vec<u8>) -> Result<Vec<Table>, GroupsError> {
    if WORKBOOK_SIGNATURES.iter().any(|signature| bytes.starts_with(signature)) {
        let sheets = calamine::open_workbook_auto_from_rs(io::Cursor::new(bytes))?.worksheets();
        return Ok(sheets
            .iter()
            .map(|(_, sheet)| sheet.rows().map(|row| row.iter().map(ToString::to_string).collect()).collect())
            .collect());
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(DELIMITERS.iter().map(|&delimiter| split_table(&text, delimiter)).collect())
}

fn parse_memberships(bytes: Vec<u8>) -> Result<Vec<Membership>, GroupsError> {
    let tables = parse_candidate_tables(bytes)?;
    let (table, layout) = tables
        .iter()
        .find_map(|table| Some((table, find_header(table)?)))
        .or_else(|| Some((tables.iter().find(|table| fits_headerless_layout(table))?, HEADERLESS_LAYOUT)))
        .ok_or(GroupsError::MissingColumns)?;
    let mut first_spellings = HashMap::<Text, Text>::default();
    let mut assigned_groups = HashMap::<_, Text>::default();
    let mut memberships = Vec::new();
    for row in &table[layout.first_data_row..] {
        let get_cell = |column: usize| Text::from(row.get(column).map_or("", |cell| cell.trim()));
        let group = get_cell(layout.group_column);
        if group.is_empty() {
            continue;
        }
        let group = first_spellings.entry(group.to_lowercase()).or_insert(group).clone();
        let account = layout.account_column.map(get_cell).unwrap_or_default();
        let users = get_cell(layout.user_column);
        for user in users.split([',', ';']).map(str::trim).filter(|user| !user.is_empty() && !user.starts_with('#')) {
            let assigned =
                assigned_groups.entry((user.to_lowercase(), account.to_lowercase())).or_insert(group.clone());
            if *assigned != group {
                return Err(GroupsError::AmbiguousUser { user: user.into(), groups: [assigned.clone(), group] });
            }
            memberships.push(Membership { user: user.into(), group: group.clone(), account: account.clone() });
        }
    }
    Ok(memberships)
}

/// Reads the file of `--groups`.
pub fn read_groups(path: &Path) -> Result<Vec<Membership>> {
    let bytes = read_bounded(path, MAX_FILE_BYTES).map_err(Error::with_path(path))?;
    parse_memberships(bytes).map_err(|cause| Error::Groups { path: path.into(), cause: cause.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_pairs(bytes: &[u8]) -> Result<Vec<String>, GroupsError> {
        Ok(parse_memberships(bytes.into())?.iter().map(|row| format!("{}={}", row.user, row.group)).collect())
    }

    #[test]
    fn each_saved_variant_reads_like_the_clean_file() {
        let utf16: Vec<u8> =
            "\u{feff}user\tgroup\nann\tOptics\nbo\tOptics\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [
            &b"user,group\nann,Optics\nbo,Optics\n"[..],
            b"\xef\xbb\xbfWho is where, 2025;;\r\n;;\r\nRoom; Group ;User name\r\n1;\"Optics\"; ann \r\n;;\r\n2;optics;bo\r\n",
            b"ann   Optics\nbo Optics",
            b"Faculty,Users\nOptics,\"ann, bo\"\n",
            &utf16,
        ] {
            assert_eq!(parse_pairs(bytes).unwrap(), ["ann=Optics", "bo=Optics"], "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn user_in_two_groups_needs_an_account() {
        let error = parse_pairs(b"user,group\nann,A\nann,B\n").unwrap_err();
        assert!(error.to_string().contains("ann is in both A and B"), "{error}");
        assert_eq!(parse_pairs(b"user,group,account\nann,A,x\nann,B,y\n").unwrap().len(), 2);
    }

    #[test]
    fn size_limit_applies_to_a_file_of_unknown_length() {
        assert_eq!(read_bounded(Path::new("/dev/zero"), MIB).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
