//! Where settings come from: defaults, then a file, then the environment, then flags.

use std::path::PathBuf;

use serde_json::Value;

use super::error::ConfigError;
use super::layers::{self, Layer, Tree};
use super::routes::Inherited;
use super::snapshot::Snapshot;
use super::{environment, file, secrets};

/// Names the config file where no flag does.
const FILE_VARIABLE: &str = "LOOPFUSE_CONFIG";

/// Where the file is looked for if nothing names one, under the folder of the user's settings.
const USUAL_FILES: [&str; 3] = ["loopfuse/config.toml", "loopfuse/config.yaml", "loopfuse/config.yml"];

/// Settings given on the command line, as they were typed.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub listen: Option<String>,
    pub admin_listen: Option<String>,
    pub upstream: Option<String>,
    pub mode: Option<String>,
    pub halt_form: Option<String>,
    pub max_cost: Option<String>,
    pub review: Option<String>,
}

/// Everything that a snapshot is loaded from. The default is no file, no variable and no flag.
#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub variables: Vec<(String, String)>,
    pub flags: Flags,
    /// Routes that come before the file's.
    pub inherited: Vec<Inherited>,
}

impl Source {
    /// `file` under this process's environment.
    pub fn new(file: Option<PathBuf>) -> Self {
        let named = || std::env::var_os(FILE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let mut variables: Vec<_> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        // A whole section comes before its keys, whatever order the shell kept them in.
        variables.sort();
        Self { file: file.or_else(named).or_else(usual_file), variables, ..Self::default() }
    }

    /// Reads and checks everything.
    pub fn load(&self) -> Result<Snapshot, ConfigError> {
        self.load_content(&self.content()?)
    }

    /// The file's present bytes; none where there is no file.
    pub fn content(&self) -> Result<Vec<u8>, ConfigError> {
        self.file.as_deref().map_or(Ok(Vec::new()), file::read)
    }

    /// Like [`Self::load`], with the file's bytes already read.
    pub fn load_content(&self, content: &[u8]) -> Result<Snapshot, ConfigError> {
        let mut layers = Vec::new();
        if let Some(path) = &self.file {
            layers.push(file::parse(path, content)?);
        }
        for (name, text) in &self.variables {
            layers.extend(environment::layer(name, text)?);
        }
        layers.extend(self.flags.layers());
        layers::merge(layers.iter().map(|layer| &layer.tree))
            .and_then(|mut tree| {
                secrets::fill_in(&mut tree, &self.variables)?;
                if self.flags.max_cost.is_some() {
                    remove_policies_caps(&mut tree);
                }
                Snapshot::new(tree, &self.inherited)
            })
            .map_err(|problem| layers::blame(&layers, &problem))
    }

    /// The snapshot that follows `current`. A file that has been emptied is refused: that is what a failed export
    /// leaves, and the defaults would send traffic to the public hosts.
    pub fn reload(&self, content: &[u8], current: &Snapshot) -> Result<Snapshot, ConfigError> {
        if let Some(path) = self.file.as_ref().filter(|_| content.trim_ascii().is_empty()) {
            return Err(ConfigError::new(path.display().to_string(), "the file is empty"));
        }
        let mut next = self.load_content(content)?;
        next.generation = current.generation + 1;
        Ok(next)
    }
}

/// `--max-cost` is for the whole run, so no policy may put its own cap in its place.
fn remove_policies_caps(tree: &mut Tree) {
    let policies = tree.get_mut("policies").and_then(Value::as_array_mut).into_iter().flatten();
    for budget in policies.filter_map(|policy| policy.get_mut("session_budget")?.as_object_mut()) {
        budget.remove("cost");
    }
}

/// The user's own config file, if there is one.
fn usual_file() -> Option<PathBuf> {
    let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let config_home = folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")))?;
    // A link that leads nowhere counts, so that it is reported and traffic does not go to the public hosts.
    USUAL_FILES.iter().map(|name| config_home.join(name)).find(|path| path.symlink_metadata().is_ok())
}

impl Flags {
    fn layers(&self) -> impl Iterator<Item = Layer> {
        let flags: [(&str, &[&str], _); 7] = [
            ("--listen", &["listen"], &self.listen),
            ("--admin-listen", &["admin", "listen"], &self.admin_listen),
            ("--upstream", &["upstream"], &self.upstream),
            ("--mode", &["mode"], &self.mode),
            ("--halt-form", &["ladder", "halt_form"], &self.halt_form),
            ("--max-cost", &["session_budget", "cost"], &self.max_cost),
            ("--review", &["reviewer", "use_caller"], &self.review),
        ];
        flags.into_iter().filter_map(|(flag, path, text)| Some(Layer::single(flag, path, text.as_deref()?.into())))
    }
}
