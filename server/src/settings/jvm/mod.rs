//! The settings that Apache takes as `-D` flags, from the environment and from the shell scripts
//! beside zoo.cfg. The scripts are parsed and never executed.

mod lexer;
mod names;
mod script;
#[cfg(test)]
mod tests;
mod value;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use self::names::Usage;
use self::script::{Interpreter, ReadFile};
use self::value::{Content, Flag, FlagKind, Value};
use super::properties::{Entry, Properties};
use super::{Place, Result, SettingsError, file, foreign};

/// The variables that reach the JVM, in command-line order. The last flag of a name wins.
const FLAG_VARIABLES: [&str; 10] = [
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    // Kafka's and Confluent's `kafka-run-class.sh`.
    "KAFKA_HEAP_OPTS",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_JMX_OPTS",
    "KAFKA_OPTS",
    "EXTRA_ARGS",
    // `zkServer.sh`.
    "SERVER_JVMFLAGS",
    "JVMFLAGS",
    "_JAVA_OPTIONS",
];

/// Debian's package keeps its variables here, and passes `JAVA_OPTS` to the JVM.
const DEBIAN_SCRIPT: &str = "environment";
/// In the order in which `zkEnv.sh` sources them.
const SCRIPTS: [&str; 3] = [DEBIAN_SCRIPT, "zookeeper-env.sh", "java.env"];

const JAAS_KEY: &str = "java.security.auth.login.config";

/// The JVM flags that may concern the server, in command-line order.
#[derive(Default)]
pub struct JvmFlags(Vec<Flag>);

/// A setting that was taken from a JVM flag.
#[derive(Clone, Debug)]
pub struct AppliedFlag {
    pub key: String,
    /// `None` for a secret.
    pub value: Option<String>,
    pub place: Place,
}

impl JvmFlags {
    /// Reads this process's environment, and the scripts beside `config_path`.
    pub fn load(config_path: Option<&Path>) -> Result<Self> {
        let environment = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        Self::collect(config_path, environment.collect(), &file::read_text)
    }

    pub fn collect(
        config_path: Option<&Path>,
        mut environment: BTreeMap<String, String>,
        read_file: ReadFile,
    ) -> Result<Self> {
        let directories = list_script_directories(config_path, &environment);
        if let Some(directory) = directories.last() {
            environment.insert("ZOOCFGDIR".into(), directory.display().to_string());
        }
        let variables = environment.into_iter().map(|(name, mut text)| {
            // The JVM reads these itself, and removes quotes.
            if name.ends_with("_OPTIONS") && FLAG_VARIABLES.contains(&&*name) {
                text.retain(|character| !['"', '\''].contains(&character));
            }
            let place = Place::file(format!("${name}"));
            (name, Value::new(Content::Text(text.into()), place))
        });
        let mut interpreter = Interpreter::new(variables.collect(), read_file);
        let mut flag_variables = FLAG_VARIABLES.to_vec();
        let paths = directories.iter().flat_map(|directory| SCRIPTS.map(|it| directory.join(it)));
        let mut paths: VecDeque<_> = paths.collect();
        while let Some(path) = paths.pop_front() {
            let text = match read_file(&path) {
                Ok(text) => text,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if error.kind() == ErrorKind::IsADirectory => continue,
                Err(error) => {
                    let cause = format!("this file, which cannot be read ({error}),");
                    return Err(build_hidden_error(&Place::file(path), cause));
                }
            };
            if path.ends_with(DEBIAN_SCRIPT) {
                // The name is common: /etc/environment is not ZooKeeper's.
                if !text.contains("ZOO") {
                    continue;
                }
                flag_variables.insert(FLAG_VARIABLES.len() - 1, "JAVA_OPTS");
            }
            interpreter.follow_script(&path, &text, false)?;
            // `zkEnv.sh` looks for java.env after zookeeper-env.sh may have changed the directory.
            if path.ends_with("zookeeper-env.sh")
                && let Some(directory) = interpreter.variables.get("ZOOCFGDIR")
            {
                let directory = directory.to_text().ok_or_else(|| {
                    build_hidden_error(&directory.0[0].place, "the java.env in this $ZOOCFGDIR")
                })?;
                let script = Path::new(&directory).join("java.env");
                paths.extend((!paths.contains(&script)).then_some(script));
            }
        }

        let mut flags = Vec::new();
        if let Some(value) = interpreter.variables.get("ZOO_DATADIR_AUTOCREATE_DISABLE")
            && value.is_empty() != Some(true)
        {
            let name = "zookeeper.datadir.autocreate".to_owned();
            let kind = FlagKind::Property { name, value: Ok("false".into()) };
            flags.push(Flag { kind, place: Place::clone(&value.0[0].place) });
        }
        let values = flag_variables.into_iter().filter_map(|name| interpreter.variables.get(name));
        flags.extend(values.flat_map(Value::to_flags));
        Ok(Self(flags))
    }

    /// Adds the flags to `config`. Its own keys win, as Apache's `QuorumPeerConfig` overwrites
    /// system properties with them.
    pub(super) fn apply(self, config: &mut Properties) -> Result<Vec<AppliedFlag>> {
        let mut properties = BTreeMap::new();
        for Flag { kind, place } in self.0 {
            match kind {
                FlagKind::Property { name, value } => _ = properties.insert(name, (value, place)),
                FlagKind::Hidden(cause) => return Err(build_hidden_error(&place, cause)),
                FlagKind::Omitted(name) => {
                    config.warnings.push(format!("{place}: ${name} is unset, so it adds no flag"))
                }
            }
        }
        let mut applied = Vec::new();
        for (name, (value, place)) in properties {
            let flag = format!("-D{}", name.escape_debug());
            let warning = match (names::classify_property(&name), value) {
                (Usage::Unrelated, _) => continue,
                (Usage::FileOnly(key), _) if config.get(key).is_some() => continue,
                (Usage::FileOnly(key), _) => {
                    format!("has no effect, nor in Apache; set {} in zoo.cfg", key.escape_debug())
                }
                (Usage::Setting(key), value) if let Some(entry) = config.get(key) => {
                    if value.as_ref() == Ok(&entry.value) {
                        continue;
                    }
                    format!("is overridden by {}", entry.place)
                }
                (Usage::Setting(key), Err(_)) if foreign::has_no_effect(key) => {
                    "has no effect in Zabra".to_owned()
                }
                (Usage::Setting(key), Err(dependency)) => {
                    return Err(place.error(format!(
                        "{flag} depends on {dependency}, and Zabra never executes this file; write \
                         the value literally and unconditionally, or set {} in zoo.cfg",
                        key.escape_debug()
                    )));
                }
                (Usage::Setting(key), Ok(value)) => {
                    let value = if key == JAAS_KEY { strip_jaas_url(&value).into() } else { value };
                    let entry = Entry { key: key.to_owned(), value, place };
                    applied.extend((!entry.value.is_empty()).then(|| AppliedFlag::new(&entry)));
                    config.insert(entry);
                    continue;
                }
            };
            config.warnings.push(format!("{place}: {flag} {warning}"));
        }
        Ok(applied)
    }
}

impl AppliedFlag {
    fn new(Entry { key, value, place }: &Entry) -> Self {
        let is_secret =
            ["password", "superdigest"].iter().any(|it| key.to_lowercase().contains(it));
        Self { key: key.clone(), value: (!is_secret).then(|| value.clone()), place: place.clone() }
    }
}

impl Display for AppliedFlag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.as_deref().unwrap_or("<redacted>");
        write!(f, "{}={value} ({})", self.key, self.place)
    }
}

/// The directory of zoo.cfg, and then `$ZOOCFGDIR` if that differs. `zkEnv.sh` reads only the
/// second, so its scripts take precedence.
fn list_script_directories(
    config_path: Option<&Path>,
    environment: &BTreeMap<String, String>,
) -> Vec<PathBuf> {
    let Some(parent) = config_path.and_then(Path::parent) else { return Vec::new() };
    let parent = if parent.is_empty() { Path::new(".") } else { parent };
    let named = environment.get("ZOOCFGDIR").filter(|name| !name.is_empty()).map(Path::new);
    let named = named.filter(|named| {
        named.canonicalize().unwrap_or(named.into())
            != parent.canonicalize().unwrap_or(parent.into())
    });
    [parent].into_iter().chain(named).map(Path::to_owned).collect()
}

/// Java takes a leading `=` to mean "this file only", and accepts a `file:` URL.
fn strip_jaas_url(value: &str) -> &str {
    let value = value.strip_prefix('=').unwrap_or(value);
    value.strip_prefix("file://").or(value.strip_prefix("file:")).unwrap_or(value)
}

fn build_hidden_error(place: &Place, cause: impl Display) -> SettingsError {
    place.error(format!(
        "{cause} may hold JVM flags that restrict access, and Zabra never executes shell code; \
         write the flags literally, or put the settings in zoo.cfg and remove this"
    ))
}
