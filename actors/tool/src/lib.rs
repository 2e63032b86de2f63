//! What the actors share: the interface of a tool source, the supervisor with its restart-proof handles,
//! and the settings of every outgoing HTTP client. It holds no domain rule.

mod combined;
mod documents;
mod handle;
pub mod http;
mod lock;
mod source;
mod supervisor;

pub use combined::Combined;
pub use documents::{DocumentError, Documents, Page};
pub use handle::{Handle, Unavailable};
pub use lock::lock;
pub use source::{
    About, Block, CLIENT_ARGUMENT, Call, CallError, Caller, Hints, Progress, ToolList, ToolResult, ToolSource,
    ToolSpec, object_argument, unguessable_id,
};
pub use supervisor::{StartError, Supervisor, TreeFailed};
