//! A request's query parameters, and their conversion to typed values.

use std::fmt::Display;
use std::str::FromStr;

use engine::JobSelection;

use crate::error::HttpError;

/// In their order in the address. An empty value is that of a blank form field, and selects nothing.
pub(super) struct Parameters(Vec<(String, String)>);

fn create_value_error(name: &str, value: &str, cause: impl Display) -> HttpError {
    HttpError::bad_request(format_args!("invalid value {value:?} for the parameter {name}: {cause}"))
}

impl Parameters {
    pub fn new(pairs: Vec<(String, String)>) -> Self {
        // The token must not reappear in links.
        let pairs = pairs.into_iter().filter(|(name, _)| name != "token");
        Self(pairs.map(|(name, value)| (name.replace('_', "-"), value.trim().to_owned())).collect())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn get_all(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.iter().filter(move |&(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).next_back()
    }

    /// Unlike [`Parameters::get`], this also finds an empty value.
    pub fn contains(&self, name: &str) -> bool {
        self.iter().any(|(key, _)| key == name)
    }

    pub fn set_default(&mut self, name: &str, value: impl ToString) {
        if self.get(name).is_none() {
            self.0.push((name.into(), value.to_string()));
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    pub fn parse_with<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, HttpError> {
        self.get(name).map(|value| parse(value).map_err(|cause| create_value_error(name, value, cause))).transpose()
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, HttpError> {
        self.parse_with(name, str::parse)
    }

    /// Parses the name of one of `choices`, in any case.
    pub fn parse_choice<T: Copy>(
        &self,
        name: &str,
        choices: &[T],
        get_name: fn(T) -> &'static str,
    ) -> Result<Option<T>, HttpError> {
        self.parse_with(name, |value| {
            choices.iter().copied().find(|&choice| get_name(choice).eq_ignore_ascii_case(value)).ok_or_else(|| {
                format!("expected one of {}", choices.iter().copied().map(get_name).collect::<Vec<_>>().join(", "))
            })
        })
    }

    fn get_list(&self, name: &str) -> Vec<String> {
        self.get_all(name).flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    fn parse_states(&self, name: &str) -> Result<Vec<model::State>, HttpError> {
        let parse = |value: &String| engine::parse_state(value).map_err(|cause| create_value_error(name, value, cause));
        self.get_list(name).iter().map(parse).collect()
    }

    /// The selection that the filter parameters state.
    pub fn parse_selection(&self) -> Result<JobSelection, HttpError> {
        let mut names = self.get_list("name");
        for text in self.get_all("search") {
            let pattern = if text.contains('*') { text.to_owned() } else { format!("*{text}*") };
            names.extend(pattern.split(',').map(str::to_owned));
        }
        Ok(JobSelection {
            users: self.get_list("user"),
            accounts: self.get_list("account"),
            partitions: self.get_list("partition"),
            clusters: self.get_list("cluster"),
            names,
            states: self.parse_states("state")?,
            excluded_states: self.parse_states("not-state")?,
            since: self.parse("since")?,
            until: self.parse("until")?,
            ..JobSelection::default()
        })
    }
}
