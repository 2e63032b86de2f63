//! The flags and subcommands.

use std::{convert::Infallible, path::PathBuf, time::Duration};

use clap::{
    Args, Parser, Subcommand,
    error::{ContextKind, ContextValue},
};
use money::{Address, Rate, Usd};
use secrecy::SecretString;

const ENVIRONMENT: &str = "Environment (also read from --env-file):
  NANOGPT_API_KEY                the key that pays for runs
  NANO_SEED, NANO_PRIVATE_KEY    a Nano wallet that pays for runs when there is no key
  NANO_NETWORK                   live (the default), beta or dev
  NANO_RPC_URL, NANO_WORK_URL    as --nano-rpc and --work-rpc
  NANO_WORK_KEY                  sent to the --work-rpc servers only
  NANO_WS_URL                    as --nano-ws
  NANOODLE_TOKEN                 the bearer token that a free --serve asks of its callers
  NANOGPT_BASE_URL               another address for NanoGPT
  NODDLE_BASE_URL                the noddle draw instance for --boards
  NODDLE_AGENT_NAME              who signs its comments and versions
  NODDLE_AI_PROVIDER, NODDLE_AI_KEY, NODDLE_AI_MODEL, NODDLE_AI_BASE
                                 your own AI for generate_diagram
  NODDLE_TIMEOUT, NODDLE_AI_TIMEOUT
                                 seconds per board request (30) and per generation (180)
  NANOODLE_GRAPHS                one folder, as --graphs
  NANOODLE_FFMPEG                as --ffmpeg";

/// Serves nanoodle graphs to agents as MCP tools. With no subcommand it speaks MCP on stdin and stdout.
#[derive(Parser)]
#[command(version, after_help = ENVIRONMENT)]
pub struct Cli {
    /// Print the tools as JSON and exit
    #[arg(long)]
    pub list_tools: bool,
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args)]
pub struct Options {
    /// A folder whose *.json graphs become tools; repeatable [default: the starter graphs]
    #[arg(long, global = true, value_name = "DIR", value_parser = path)]
    pub graphs: Vec<PathBuf>,
    /// Where media is saved [default: ./nanoodle-out, or a per-user folder if that cannot be written]
    #[arg(long, global = true, value_name = "DIR", value_parser = path)]
    pub out: Option<PathBuf>,
    /// Delete generated media after this long; 0 keeps it [default: 24 with --serve, else 0]
    #[arg(long, global = true, value_name = "HOURS", value_parser = hours)]
    pub out_ttl: Option<Duration>,
    /// The NanoGPT API key. Other users can see flags, so prefer NANOGPT_API_KEY
    #[arg(long, global = true, value_name = "KEY")]
    pub key: Option<SecretString>,
    /// Read variables from this file; they beat the environment and lose to flags
    #[arg(long, global = true, value_name = "PATH", value_parser = path)]
    pub env_file: Option<PathBuf>,
    /// The ffmpeg to use for video and compressed audio [default: found on PATH or in the usual places]
    #[arg(long, global = true, value_name = "PATH", value_parser = path)]
    pub ffmpeg: Option<PathBuf>,
    /// Run against a built-in stand-in for NanoGPT: free, offline, placeholder results
    #[arg(long, global = true)]
    pub sandbox: bool,
    /// Leave the small inline copy out of image results
    #[arg(long, global = true)]
    pub no_previews: bool,
    /// List tool names longer than 45 characters in a stable short form
    #[arg(long, global = true)]
    pub short_names: bool,
    /// Log more, upstream error text included
    #[arg(long, global = true)]
    pub debug: bool,
    /// Also serve the noddle draw board tools; without --graphs, serve only them
    #[arg(long, global = true)]
    pub boards: bool,
    /// A call that is still running after this long returns a run id to wait on; 0 never
    #[arg(long, global = true, value_name = "N", default_value = "50", value_parser = seconds)]
    pub wait_seconds: Duration,
    /// The most that may be spent in any 24 hours, across restarts
    #[arg(long, global = true, value_name = "N")]
    pub budget_usd: Option<Usd>,
    /// The most that one run may cost, and with a wallet any one invoice
    #[arg(long, global = true, value_name = "N")]
    pub max_usd: Option<Usd>,
    #[command(flatten, next_help_heading = "Paying from a Nano wallet")]
    pub nano: NanoOptions,
    #[command(flatten, next_help_heading = "Serving over HTTP")]
    pub http: HttpOptions,
}

#[derive(Args)]
pub struct HttpOptions {
    /// Serve over HTTP in place of stdio [default: 127.0.0.1:8402, or the socket that systemd passes]
    #[arg(long, value_name = "[HOST:]PORT", num_args = 0..=1, default_missing_value = "8402", value_parser = listen_address)]
    pub serve: Option<String>,
    /// The address at which callers reach the server: the base of pay and media links
    #[arg(long, value_name = "URL", requires = "serve")]
    pub public_url: Option<String>,
    /// Let anybody who can reach a free server spend your money, with no NANOODLE_TOKEN
    #[arg(long, requires = "serve", conflicts_with = "charge_usd")]
    pub open: bool,
    /// Charge callers in Nano; N is the deposit for a tool whose cost is not known. Needs a wallet
    #[arg(long, value_name = "N", requires = "serve", conflicts_with = "boards")]
    pub charge_usd: Option<Usd>,
    /// Once refunds, overruns and free reruns have cost this much in 24 hours, the tools that caused it stop quoting
    #[arg(long, value_name = "N", default_value = "5", requires = "charge_usd")]
    pub max_loss_usd: Usd,
    /// A Nano node's websocket, to learn of payments sooner than by polling
    #[arg(long, value_name = "URL", requires = "charge_usd")]
    pub nano_ws: Option<SecretString>,
    /// How long running calls may go on after SIGTERM
    #[arg(long, value_name = "N", default_value = "60", requires = "serve", value_parser = seconds)]
    pub drain_seconds: Duration,
    /// Give Prometheus totals at /metrics on this second address
    #[arg(long, value_name = "[HOST:]PORT", requires = "serve", value_parser = listen_address)]
    pub metrics: Option<String>,
}

#[derive(Args)]
pub struct NanoOptions {
    /// The most that one run may cost, leaving --max-usd to limit each invoice [default: --max-usd]
    #[arg(long, global = true, value_name = "N")]
    pub max_run_usd: Option<Usd>,
    /// Dollars per XNO, in place of the rate in NanoGPT's quotes
    #[arg(long, global = true, value_name = "N", value_parser = rate)]
    pub xno_usd: Option<Rate>,
    /// Nano nodes, comma-separated, in failover order [default: public proxies]
    #[arg(long, global = true, value_name = "URLS")]
    pub nano_rpc: Option<SecretString>,
    /// Proof-of-work servers, comma-separated; they are asked before the nodes and this machine
    #[arg(long, global = true, value_name = "URLS")]
    pub work_rpc: Option<SecretString>,
    /// Never compute proof of work on this machine
    #[arg(long, global = true)]
    pub no_local_work: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one graph, with live progress
    Run {
        /// A graph file, a share link, or the name of a tool
        #[arg(value_name = "GRAPH_OR_LINK")]
        graph: String,
        /// The graph's inputs
        #[arg(value_name = "NAME=VALUE", value_parser = assignment)]
        inputs: Vec<(String, String)>,
    },
    /// Show each graph's inputs, models, forecast and problems; exits 1 on a problem
    Check {
        /// Folders or graph files [default: --graphs]
        #[arg(value_name = "DIR", value_parser = path)]
        paths: Vec<PathBuf>,
    },
    /// Print a client's configuration for this binary and the flags given here
    Setup { client: Client },
    /// Try the key, wallet, graphs, ffmpeg, out folder, nodes and work sources without spending; exits 1 on a problem
    Doctor,
    /// Make, inspect or empty the Nano wallet
    #[command(subcommand)]
    Wallet(WalletCommand),
    /// Inspect a charging server's books; give its --out
    #[command(subcommand)]
    Ledger(LedgerCommand),
    /// Serve or measure Nano proof of work
    #[command(subcommand)]
    Work(WorkCommand),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Windsurf,
    Grok,
    Codex,
}

#[derive(Subcommand)]
pub enum WalletCommand {
    /// Write a new seed to an env file that only you can read; never over an existing file
    New {
        /// [default: --env-file, else wallet.env]
        #[arg(value_parser = path)]
        file: Option<PathBuf>,
    },
    /// Show the address and its QR code, the balance, and what is receivable or pending
    Status,
    /// Send XNO, and wait until that is confirmed
    Send {
        address: Address,
        /// An amount such as 1.5, or "all"
        xno: String,
    },
}

#[derive(Subcommand)]
pub enum LedgerCommand {
    /// Show what was earned by tool, and what is owed, stuck or unmatched
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Send an unmatched payment back to its sender, once
    Refund {
        /// The hash of the send, as `ledger status` lists it
        hash: money::Hash,
    },
    /// Let the debts go on that wait because a send made elsewhere may have paid them
    Release {
        /// The hash of that send, as `ledger status` names it
        hash: money::Hash,
        /// It did pay the oldest of them, which is then closed
        #[arg(long)]
        paid: bool,
    },
    /// Check the books against the chain; exits 1 on a problem
    Audit,
}

#[derive(Subcommand)]
pub enum WorkCommand {
    /// Answer work_generate, work_validate and work_cancel, for use as another machine's --work-rpc
    Serve {
        /// The host is 127.0.0.1 unless it is given
        #[arg(value_name = "[HOST:]PORT", value_parser = listen_address)]
        address: String,
    },
    /// Print this machine's hash rate and the expected seconds per send
    Bench {
        /// How long to measure each code path
        #[arg(long, default_value = "1", value_parser = seconds)]
        seconds: Duration,
        /// [default: every core]
        #[arg(long)]
        threads: Option<std::num::NonZeroUsize>,
    },
}

/// An error quotes no long word: that may be a seed or key in the wrong place, and clients keep stderr in their logs.
pub fn parse() -> Cli {
    const MAX_QUOTED_BYTES: usize = 24;
    Cli::try_parse().unwrap_or_else(|mut error| {
        for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
            if matches!(error.get(kind), Some(ContextValue::String(word)) if word.len() > MAX_QUOTED_BYTES) {
                error.insert(kind, ContextValue::String("…".to_owned()));
                error.remove(ContextKind::Suggested);
            }
        }
        error.exit()
    })
}

/// Clients pass `~` on unexpanded, and start the server in a folder of their own choosing.
pub fn path(written: &str) -> std::io::Result<PathBuf> {
    std::path::absolute(&*shellexpand::tilde(written))
}

fn scaled(written: &str, unit_seconds: f64) -> Result<Duration, &'static str> {
    let number = written.trim().parse::<f64>().ok();
    number
        .and_then(|number| Duration::try_from_secs_f64(number * unit_seconds).ok())
        .ok_or("write a number such as 24 or 0.5")
}

fn hours(written: &str) -> Result<Duration, &'static str> {
    scaled(written, 3600.0)
}

fn seconds(written: &str) -> Result<Duration, &'static str> {
    scaled(written, 1.0)
}

fn rate(written: &str) -> Result<Rate, &'static str> {
    written.parse().ok().and_then(Rate::per_xno).ok_or("write a price above zero, such as 0.85")
}

fn assignment(written: &str) -> Result<(String, String), &'static str> {
    written
        .split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write an input as NAME=VALUE")
}

fn listen_address(written: &str) -> Result<String, Infallible> {
    Ok(if written.contains(':') { written.to_owned() } else { format!("127.0.0.1:{written}") })
}
