//! The semantic styles of text, which each backend maps to colors and font weights.

use analysis::figures::Fit;
use model::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Style {
    #[default]
    Plain,
    Dim,
    Strong,
    Good,
    Fair,
    Poor,
    Active,
}

impl From<Option<Fit>> for Style {
    fn from(rating: Option<Fit>) -> Self {
        match rating {
            None => Self::Plain,
            Some(Fit::Poor) => Self::Poor,
            Some(Fit::Fair) => Self::Fair,
            Some(Fit::Good) => Self::Good,
        }
    }
}

impl From<Option<State>> for Style {
    fn from(state: Option<State>) -> Self {
        match state {
            Some(State::Completed) => Self::Good,
            Some(State::Running) => Self::Active,
            Some(state) if state.is_failure() => Self::Poor,
            Some(State::Pending) | None => Self::Plain,
            Some(_) => Self::Fair,
        }
    }
}
