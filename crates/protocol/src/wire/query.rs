//! The encoding of a client's request.

use model::{Filter, State};
use prost::Message;

use super::codec::{DecodeCause, DecodeError, decode_message};
use super::convert::{Wire, wire_message};
use crate::messages::Request;

const SUBJECT: &str = "request body";

const JOBS_BY_ID: u32 = 1;
const HISTORY: u32 = 2;
const RUNNING: u32 = 3;

wire_message!(JobRef for model::JobRef {
    number: u64 = (uint64, tag = 1),
    array_index: Option<u64> = (uint64, optional, tag = 2),
    component: Option<u64> = (uint64, optional, tag = 3),
    server: Option<String> = (string, optional, tag = 4),
});

/// The kind of a request, and its [`Filter`] without the viewer, which only the server may determine.
#[derive(Message)]
struct Query {
    #[prost(uint32, tag = 1)]
    kind: u32,
    #[prost(message, repeated, tag = 2)]
    ids: Vec<JobRef>,
    #[prost(string, repeated, tag = 3)]
    users: Vec<String>,
    #[prost(string, repeated, tag = 4)]
    accounts: Vec<String>,
    #[prost(string, repeated, tag = 5)]
    partitions: Vec<String>,
    #[prost(string, repeated, tag = 6)]
    clusters: Vec<String>,
    #[prost(string, repeated, tag = 7)]
    names: Vec<String>,
    #[prost(uint32, repeated, tag = 8)]
    states: Vec<u32>,
    #[prost(uint32, repeated, tag = 9)]
    excluded_states: Vec<u32>,
    #[prost(int64, optional, tag = 10)]
    since: Option<i64>,
    #[prost(int64, optional, tag = 11)]
    until: Option<i64>,
}

fn encode_states(states: &[State]) -> Vec<u32> {
    states.iter().map(|&state| u32::from_model(&Some(state))).collect()
}

/// An unknown state is an error: skipping it could empty the list, which would match every job.
fn decode_states(codes: &[u32]) -> Result<Vec<State>, DecodeCause> {
    let decode_state = |&code: &u32| Option::ok_or(code.to_model(), DecodeCause::UnknownCode { field: "state", code });
    codes.iter().map(decode_state).collect()
}

impl Query {
    fn into_request(self) -> Result<Request, DecodeCause> {
        let filter = Filter {
            users: self.users,
            accounts: self.accounts,
            partitions: self.partitions,
            clusters: self.clusters,
            names: self.names,
            states: decode_states(&self.states)?,
            excluded_states: decode_states(&self.excluded_states)?,
            since: self.since,
            until: self.until,
            ..Filter::default().with_ids(self.ids.to_model())
        };
        match self.kind {
            JOBS_BY_ID => Ok(Request::JobsById(filter)),
            HISTORY => Ok(Request::History(filter)),
            RUNNING => Ok(Request::Running(filter)),
            code => Err(DecodeCause::UnknownCode { field: "request kind", code }),
        }
    }
}

impl Request {
    /// Encodes the body of an HTTP request.
    pub fn encode(&self) -> Vec<u8> {
        let (kind, filter) = match self {
            Self::JobsById(filter) => (JOBS_BY_ID, filter),
            Self::History(filter) => (HISTORY, filter),
            Self::Running(filter) => (RUNNING, filter),
        };
        // Exhaustive, so that a condition that is added to the filter cannot be omitted by mistake.
        let Filter {
            viewer: _,
            ids,
            users,
            accounts,
            partitions,
            clusters,
            names,
            states,
            excluded_states,
            since,
            until,
        } = filter.clone();
        let ids = Wire::from_model(&ids);
        let states = encode_states(&states);
        let excluded_states = encode_states(&excluded_states);
        Query { kind, ids, users, accounts, partitions, clusters, names, states, excluded_states, since, until }
            .encode_to_vec()
    }

    /// Decodes a body of at most [`crate::MAX_MESSAGE_BYTES`]. The filter has no viewer, and sorted, unique ids.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let query: Query = decode_message(SUBJECT, bytes)?;
        query.into_request().map_err(|cause| DecodeError::new(SUBJECT, bytes.len(), cause))
    }
}
