//! The checked configuration. Whatever is wrong here exits 2 before anything starts.

use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;
use money::{Address, Network, PrivateKey};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    cli::{self, Options},
    config_error,
    environment::Environment,
};

const KEY: &str = "NANOGPT_API_KEY";
const TOKEN: &str = "NANOODLE_TOKEN";
const SERVED_OUT_TTL: std::time::Duration = std::time::Duration::from_hours(24);
const DEFAULT_BASE_URL: &str = "https://nano-gpt.com";

pub struct Settings {
    pub options: Options,
    environment: Environment,
}

impl Settings {
    pub fn new(mut options: Options) -> Result<Self> {
        if options.sandbox {
            options.out = Some(std::env::temp_dir().join(tool::unguessable_id("nanoodle-sandbox-")));
            options.nano.xno_usd = options.nano.xno_usd.or(money::Rate::per_xno("1".parse()?));
        }
        // The sandbox reads no key, so it needs no file of them.
        let file = options.env_file.as_deref().filter(|_| !options.sandbox);
        let environment = Environment::load(file)?;
        if options.graphs.is_empty() {
            options.graphs.extend(environment.text("NANOODLE_GRAPHS").map(|folder| cli::path(&folder)).transpose()?);
        }
        Ok(Self { environment, options })
    }

    /// False with `--boards` alone.
    pub fn serves_graphs(&self) -> bool {
        !self.options.boards || !self.options.graphs.is_empty()
    }

    /// The names of our variables that are set in the environment and not in the env file.
    pub fn shell_variables(&self) -> Vec<String> {
        self.environment.outside_file()
    }

    /// `standin` takes the instance's place, and then no real key is read.
    pub fn boards(&self, standin: Option<Url>) -> Result<boards::Config> {
        let variable = |name: &str| match (&standin, name) {
            (Some(url), "NODDLE_BASE_URL") => Some(url.to_string()),
            (Some(_), "NODDLE_AI_KEY") => None,
            _ => self.environment.text(name),
        };
        boards::Config::read(variable).map_err(config_error)
    }

    pub fn base_url(&self) -> Result<Url> {
        let mut url = web_url(
            "NANOGPT_BASE_URL",
            &self.environment.text("NANOGPT_BASE_URL").unwrap_or(DEFAULT_BASE_URL.to_owned()),
        )?;
        url.set_query(None);
        url.set_fragment(None);
        Ok(url)
    }

    pub fn api_key(&self) -> Result<Option<SecretString>> {
        match self.environment.secret(KEY, self.options.key.as_ref()) {
            Some(key) if !key.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(config_error("the NanoGPT API key holds a space or a character that no key has; copy it again"))
            }
            key => Ok(key),
        }
    }

    /// Why there is neither a key nor a wallet.
    pub fn missing_credentials(&self) -> String {
        let sources = [(KEY, self.options.key.as_ref()), ("NANO_PRIVATE_KEY", None), ("NANO_SEED", None)];
        match sources.into_iter().find(|&(name, flag)| self.environment.has_placeholder(name, flag)) {
            Some((name, _)) => {
                format!("{name} is only a placeholder, such as a ${{VARIABLE}} that the client did not expand")
            }
            None => "no NanoGPT API key is set".to_owned(),
        }
    }

    pub fn wallet_key(&self) -> Result<Option<PrivateKey>> {
        let read = |name: &str, parse: fn(&str) -> Option<PrivateKey>| {
            let wrong = || config_error(format!("{name} must be 64 hex digits"));
            self.environment.secret(name, None).map(|secret| parse(secret.expose_secret()).ok_or_else(wrong))
        };
        let private = read("NANO_PRIVATE_KEY", |key| PrivateKey::from_hex(key).ok());
        private.or_else(|| read("NANO_SEED", |seed| PrivateKey::from_seed(seed, 0).ok())).transpose()
    }

    pub fn network(&self) -> Result<Network> {
        let parse = |name: String| name.parse().map_err(|_| config_error("NANO_NETWORK must be live, beta or dev"));
        self.environment.text("NANO_NETWORK").map_or(Ok(Network::Live), parse)
    }

    fn urls(&self, flag_name: &str, name: &str, flag: Option<&SecretString>) -> Result<Vec<Url>> {
        let list = self.environment.secret(name, flag).unwrap_or_default();
        let entries = list.expose_secret().split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(|entry| web_url(&format!("each entry of {flag_name} or {name}"), entry)).collect()
    }

    pub fn chain(&self) -> Result<chain::Config> {
        let (network, mut endpoints) =
            (self.network()?, self.urls("--nano-rpc", "NANO_RPC_URL", self.options.nano.nano_rpc.as_ref())?);
        if endpoints.is_empty() && network != Network::Live {
            return Err(config_error(format!(
                "the {} network has no default node; name one with --nano-rpc",
                network.name()
            )));
        } else if endpoints.is_empty() {
            endpoints = chain::DEFAULT_ENDPOINTS.into_iter().map(Url::parse).collect::<Result<_, _>>()?;
        }
        Ok(chain::Config { endpoints, network })
    }

    pub fn nano_ws(&self) -> Result<Option<Url>> {
        let written = self.environment.secret("NANO_WS_URL", self.options.http.nano_ws.as_ref());
        let parse = |written: SecretString| {
            let url = Url::parse(written.expose_secret()).ok().filter(|url| matches!(url.scheme(), "ws" | "wss"));
            url.ok_or_else(|| config_error("--nano-ws or NANO_WS_URL must be a ws:// or wss:// URL"))
        };
        written.map(parse).transpose()
    }

    pub fn work(&self) -> Result<work::Config> {
        let servers = self.urls("--work-rpc", "NANO_WORK_URL", self.options.nano.work_rpc.as_ref())?;
        Ok(work::Config {
            servers,
            key: self.environment.secret("NANO_WORK_KEY", None),
            local: !self.options.nano.no_local_work,
        })
    }

    /// Where stores are kept. A sandbox's play money stays in its own folder.
    pub fn state_folder(&self) -> Result<PathBuf> {
        if self.options.sandbox {
            return self.out();
        }
        let folders = user_folders()?;
        Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("nanoodle-mcp"))
    }

    /// The account's one store, whichever folder the program is started in.
    pub fn ledger(&self, account: Address) -> Result<ledger::Config> {
        let network = self.network()?;
        let suffix = if network == Network::Live { String::new() } else { format!(".{}", network.name()) };
        let path = self.state_folder()?.join(format!("{account}{suffix}.db"));
        Ok(ledger::Config { path, account, network })
    }

    pub fn out(&self) -> Result<PathBuf> {
        if let Some(out) = &self.options.out {
            return Ok(out.clone());
        }
        // Desktop clients start their servers in the root folder.
        let writable = |folder: &Path| folder.parent().is_some() && tempfile::tempfile_in(folder).is_ok();
        let usable = |out: &PathBuf| if out.exists() { writable(out) } else { out.parent().is_some_and(writable) };
        match cli::path("nanoodle-out").ok().filter(usable) {
            Some(out) => Ok(out),
            None => Ok(user_folders()?.data_dir().join("nanoodle-mcp").join("out")),
        }
    }

    pub fn media(&self, out: PathBuf) -> Result<media::Config> {
        let from_environment =
            self.environment.text("NANOODLE_FFMPEG").map(|written| cli::path(&written)).transpose()?;
        Ok(media::Config { out, out_ttl: self.out_ttl(), ffmpeg: self.options.ffmpeg.clone().or(from_environment) })
    }

    pub fn out_ttl(&self) -> Option<std::time::Duration> {
        let usual = self.options.http.serve.as_ref().map(|_| SERVED_OUT_TTL);
        self.options.out_ttl.or(usual).filter(|ttl| !ttl.is_zero())
    }

    /// Unlike a key, a token that is only a placeholder stops the start: without it the server would be unguarded.
    pub fn token(&self) -> Result<Option<SecretString>> {
        match self.environment.secret(TOKEN, None) {
            None if self.environment.has_placeholder(TOKEN, None) => {
                Err(config_error(format!("{TOKEN} is only a placeholder; set it to a long random text")))
            }
            Some(token) if !token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(config_error(format!("{TOKEN} may hold only ASCII letters, digits and punctuation")))
            }
            token => Ok(token),
        }
    }

    /// It ends in a slash.
    pub fn public_url(&self) -> Result<Option<Url>> {
        let Some(written) = &self.options.http.public_url else { return Ok(None) };
        let url = web_url("--public-url", &format!("{}/", written.trim_end_matches('/')))?;
        if url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty() {
            return Err(config_error(
                "--public-url is shown to every caller, so it can hold no user, query or fragment",
            ));
        }
        Ok(Some(url))
    }
}

fn user_folders() -> Result<impl BaseStrategy> {
    etcetera::choose_base_strategy().map_err(|_| config_error("there is no home folder to keep files in; set HOME"))
}

/// The error does not quote the value, since a URL can hold a key.
fn web_url(what: &str, written: &str) -> Result<Url> {
    graph::names::web_url(written).ok_or_else(|| config_error(format!("{what} must be an http:// or https:// URL")))
}
