//! `loopfuse config`: check a file, show the settings in effect, print the schema.

use std::path::PathBuf;
use std::process::ExitCode;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::options::Options;
use super::{Failure, print};
use crate::config::{self, PolicyQuery, RouteQuery, Snapshot, Source};
use crate::wire::Api;

const SHOW_EXAMPLE: &str = "\
Example:
  loopfuse config show fleet.yaml --path /v1/messages --model claude-haiku --header 'x-team: batch'";

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Check a config file and every policy in it; warn of doubtful ones, and exit 2 on a fault
    Check {
        /// A TOML or YAML file
        file: PathBuf,
    },
    /// Print the settings in effect, for all requests or a described one, with secrets hidden
    #[command(after_help = SHOW_EXAMPLE)]
    Show(Box<Show>),
    /// Print the config file's JSON Schema, for editors
    Schema,
}

#[derive(clap::Args)]
pub struct Show {
    /// The same as --config FILE
    #[arg(conflicts_with = "config")]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// The form of the output
    #[arg(long, value_enum, default_value_t = ConfigFormat::Yaml)]
    format: ConfigFormat,
    #[command(flatten)]
    request: DescribedRequest,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ConfigFormat {
    Yaml,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Describe a request")]
struct DescribedRequest {
    /// Its path [default: /v1/chat/completions]
    #[arg(long)]
    path: Option<String>,
    /// Its model
    #[arg(long)]
    model: Option<String>,
    /// One of its headers, such as User-Agent or Authorization; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
}

pub fn config(command: ConfigCommand) -> Result<ExitCode, Failure> {
    let output = match command {
        ConfigCommand::Check { file } => {
            let snapshot = Source::new(Some(file.clone())).load()?;
            for warning in snapshot.warnings() {
                super::tell(&format!("{}: warning: {warning}", file.display()));
            }
            let policies = snapshot.policies.names().join(", ");
            format!("{} is valid (hash {}; policies: {policies})", file.display(), snapshot.hash)
        }
        ConfigCommand::Show(show) => show.render()?,
        ConfigCommand::Schema => format!("{:#}", config::schema()),
    };
    print(output.trim_end())?;
    Ok(ExitCode::SUCCESS)
}

impl Show {
    fn render(self) -> Result<String, Failure> {
        let mut source = self.options.into_source();
        source.file = self.file.or(source.file);
        let snapshot = source.load()?;
        let (heading, settings) = if self.request.is_described() {
            self.request.resolve(&snapshot)?
        } else {
            (String::new(), snapshot.shown(snapshot.default_policy()))
        };
        match self.format {
            ConfigFormat::Json => Ok(format!("{settings:#}")),
            ConfigFormat::Yaml => Ok(heading + &serde_saphyr::to_string(&settings).map_err(Failure::start)?),
        }
    }
}

impl DescribedRequest {
    fn is_described(&self) -> bool {
        self.path.is_some() || self.model.is_some() || !self.headers.is_empty()
    }

    /// Comment lines that name the request's route and policy, and its settings.
    fn resolve(&self, snapshot: &Snapshot) -> Result<(String, serde_json::Value), Failure> {
        let headers = self.headers.iter().map(|line| header(line)).collect::<Option<HeaderMap>>();
        let headers = headers.ok_or_else(|| Failure::Usage("--header: expected NAME: VALUE".into()))?;
        let target = self.path.as_deref().unwrap_or("/v1/chat/completions");
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let has = |name: &str| headers.contains_key(name);
        let api = Api::of_call(has, path).or_else(|| Api::of_headers(has, path));
        let model = self.model.as_deref();

        let routed = snapshot.router.route(&RouteQuery { path, query, api, model }).ok_or_else(|| {
            Failure::Usage(format!("--path: no upstream serves {path}, so the proxy would answer 404"))
        })?;
        let credential = config::credential(&headers, query);
        let policy =
            snapshot.policies.select(&PolicyQuery { route: routed.name, model, headers: &headers, credential });
        let url = routed.uri.to_string();
        let url = url.split('?').next().unwrap_or_default();
        let heading = format!("# route: {}\n# sent to: {url}\n# policy: {}\n", routed.name, policy.name);
        Ok((heading, snapshot.shown(&policy)))
    }
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}
