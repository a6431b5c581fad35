//! The template that a profile's workers share.

use std::collections::BTreeMap;
use std::fmt;

use super::placeholder::check_variable_name;
use super::{Bindings, Command, LaunchFile, Part, PathList, Placeholder, Value};
use crate::model::{Error, ErrorKind};

/// What Linux allows one program by default.
const MAX_TEXT: usize = 2 << 20;

/// A command, its environment and its files. The default one is empty, for transports that know
/// what to start.
///
/// The values of variables stay out of `Debug` output and errors. They are in the serde form, and
/// so in snapshots: pass a secret by [`Placeholder::Variable`] to keep it out of those too.
///
/// In configuration:
///
/// ```json
/// {
///   "command": ["bin/worker", {"template": "--id={worker_id}"}],
///   "env": {"RUST_LOG": "info"},
///   "path_lists": {"PATH": {"entries": ["bin", {"template": "{env:PATH}"}]}},
///   "stdout": {"template": "{log_dir}/out"},
///   "files": ["hdfs://nn/worker-1.2#bin/worker"]
/// }
/// ```
///
/// ```
/// use wharfinger::launch::{LaunchSpec, Placeholder};
///
/// let spec = LaunchSpec::new("bin/worker")
///     .with_arg("--id")
///     .with_arg(Placeholder::WorkerId)
///     .with_env("RUST_LOG", "info")
///     .with_file("hdfs://nn/worker-1.2#bin/worker");
/// assert!(spec.check().is_ok());
/// assert!(spec.with_file("other#bin/worker").check().is_err());
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct LaunchSpec {
    command: Vec<Value>,
    env: BTreeMap<String, Value>,
    path_lists: BTreeMap<String, PathList>,
    stdout: Option<Value>,
    stderr: Option<Value>,
    files: Vec<LaunchFile>,
}

impl LaunchSpec {
    /// A spec that runs `program`. No shell reads it, or the arguments.
    pub fn new(program: impl Into<Value>) -> Self {
        Self::default().with_arg(program)
    }

    /// Adds an argument. In an empty spec, the first is the program.
    #[must_use]
    pub fn with_arg(self, arg: impl Into<Value>) -> Self {
        self.with_args([arg])
    }

    /// Adds arguments. In an empty spec, the first is the program.
    #[must_use]
    pub fn with_args(mut self, args: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        self.command.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, in place of any earlier value.
    #[must_use]
    pub fn with_env(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        let name = name.into();
        self.path_lists.remove(&name);
        self.env.insert(name, value.into());
        self
    }

    /// Sets a variable to a list of paths, in place of any earlier value.
    #[must_use]
    pub fn with_path_list(mut self, name: impl Into<String>, paths: PathList) -> Self {
        let name = name.into();
        self.env.remove(&name);
        self.path_lists.insert(name, paths);
        self
    }

    /// Passes on those of `variables`, such as `std::env::vars()`, whose names start with `prefix`.
    /// A variable that the spec already sets keeps its value.
    #[must_use]
    pub fn with_passed_env(
        mut self,
        prefix: &str,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        for (name, value) in variables {
            let name = name.as_ref();
            if name.starts_with(prefix) && !self.sets(name) {
                self.env.insert(name.to_owned(), value.as_ref().into());
            }
        }
        self
    }

    /// Sends standard output to the file at `path`, which is taken from the working directory if it
    /// is relative. Default: wherever the transport keeps logs.
    #[must_use]
    pub fn with_stdout(self, path: impl Into<Value>) -> Self {
        Self { stdout: Some(path.into()), ..self }
    }

    /// Like [`with_stdout`](Self::with_stdout), for standard error. Both may name one file.
    #[must_use]
    pub fn with_stderr(self, path: impl Into<Value>) -> Self {
        Self { stderr: Some(path.into()), ..self }
    }

    /// Adds a file or an archive.
    #[must_use]
    pub fn with_file(mut self, file: impl Into<LaunchFile>) -> Self {
        self.files.push(file.into());
        self
    }

    /// Replaces all the files, as after staging them.
    #[must_use]
    pub fn with_files(self, files: impl IntoIterator<Item = impl Into<LaunchFile>>) -> Self {
        Self { files: files.into_iter().map(Into::into).collect(), ..self }
    }

    /// The program and its arguments.
    pub fn argv(&self) -> &[Value] {
        &self.command
    }

    /// The variables in name order, with path lists joined.
    pub fn env(&self) -> impl Iterator<Item = (&str, Value)> {
        let plain = self.env.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let lists = self.path_lists.iter().map(|(name, paths)| (name.as_str(), paths.joined()));
        plain.chain(lists).collect::<BTreeMap<_, _>>().into_iter()
    }

    /// The file for standard output, if it is redirected.
    pub fn stdout(&self) -> Option<&Value> {
        self.stdout.as_ref()
    }

    /// The file for standard error, if it is redirected.
    pub fn stderr(&self) -> Option<&Value> {
        self.stderr.as_ref()
    }

    /// The files and archives.
    pub fn files(&self) -> &[LaunchFile] {
        &self.files
    }

    /// Fills the placeholders that `bindings` knows, and keeps the rest. This is for a transport
    /// that leaves some to the node, and so walks each value's [parts](Value::parts).
    #[must_use]
    pub fn fill(&self, bindings: &Bindings) -> Self {
        let fill = |value: &Value| value.fill(bindings);
        let lists = self.path_lists.iter();
        Self {
            command: self.command.iter().map(fill).collect(),
            env: self.env.iter().map(|(name, value)| (name.clone(), fill(value))).collect(),
            path_lists: lists.map(|(name, paths)| (name.clone(), paths.fill(bindings))).collect(),
            stdout: self.stdout().map(fill),
            stderr: self.stderr().map(fill),
            files: self.files.clone(),
        }
    }

    /// The command, with every placeholder filled. The [files](Self::files) are not part of it.
    ///
    /// # Errors
    /// The spec fails its [check](Self::check), or `bindings` lacks a placeholder.
    pub fn resolve(&self, bindings: &Bindings) -> Result<Command, Error> {
        self.check()?;
        let filled = self.fill(bindings);
        filled.check()?;
        let text = |value: &Value| value.resolve(bindings);
        let env = filled.env().map(|(name, value)| Ok((name.to_owned(), text(&value)?)));
        Ok(Command {
            argv: filled.command.iter().map(text).collect::<Result<_, _>>()?,
            env: env.collect::<Result<_, Error>>()?,
            stdout: filled.stdout().map(text).transpose()?,
            stderr: filled.stderr().map(text).transpose()?,
        })
    }

    /// Checks that a process could be started from the spec.
    ///
    /// # Errors
    /// The first problem: a NUL, an empty program or path, a malformed variable or link name, two
    /// files with one link name, more than 4,096 files, or more than 2 MiB of text.
    pub fn check(&self) -> Result<(), Error> {
        self.problems().into_iter().next().map_or(Ok(()), Err)
    }

    pub(crate) fn problems(&self) -> Vec<Error> {
        let env: Vec<_> = self.env().collect();
        let args = self.command.iter().enumerate().map(|(at, arg)| (Field::Argument(at), arg));
        let variables = env.iter().map(|(name, value)| (Field::Variable(name), value));
        let streams = [("stdout", self.stdout()), ("stderr", self.stderr())];
        let streams = streams.into_iter().filter_map(|(to, path)| Some((Field::Stream(to), path?)));

        let (mut problems, mut size) = (Vec::new(), 0);
        for (place, value) in args.chain(variables).chain(streams) {
            size += place.size() + value.parts().iter().map(size_of_part).sum::<usize>();
            if size > MAX_TEXT {
                let message = format!("{place} takes the launch spec past the limit of 2 MiB");
                problems.push(Error::new(ErrorKind::TooLarge, message));
                break;
            }
            problems.extend(self.check_value(place, value).err());
        }
        problems.extend(LaunchFile::problems(&self.files));
        problems
    }

    fn check_value(&self, place: Field<'_>, value: &Value) -> Result<(), Error> {
        let invalid = |rule: &str| Err(Error::new(ErrorKind::Invalid, format!("{place} {rule}")));
        if let Field::Variable(name) = place {
            check_variable_name(name)?;
            if self.env.contains_key(name) && self.path_lists.contains_key(name) {
                return Err(Error::conflict("variable", name, "is also set as a path list"));
            }
        }
        if value.is_empty() && matches!(place, Field::Argument(0) | Field::Stream(_)) {
            return invalid("must not be empty");
        }
        value.parts().iter().try_for_each(|part| match part {
            Part::Literal(text) if text.contains('\0') => invalid("must not hold a NUL"),
            Part::Literal(_) => Ok(()),
            // Managers disagree on whether this would mean the node's variable or the spec's, so it
            // is refused.
            Part::Placeholder(Placeholder::Variable(name))
                if self.sets(name) && place != Field::Variable(name) =>
            {
                invalid(&format!("refers to `{name}`, which the spec sets; use the value itself"))
            }
            Part::Placeholder(placeholder) => placeholder.check(),
        })
    }

    fn sets(&self, name: &str) -> bool {
        self.env.contains_key(name) || self.path_lists.contains_key(name)
    }
}

fn size_of_part(part: &Part) -> usize {
    match part {
        Part::Literal(text) => text.len(),
        Part::Placeholder(_) => 1,
    }
}

/// Where a value stands, so that an error need not quote it.
#[derive(Clone, Copy, PartialEq)]
enum Field<'a> {
    Argument(usize),
    Variable(&'a str),
    Stream(&'a str),
}

impl Field<'_> {
    /// What it takes beside its value: a pointer, an ending and any name.
    fn size(self) -> usize {
        9 + if let Self::Variable(name) = self { name.len() } else { 0 }
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(0) => f.write_str("the program"),
            Self::Argument(at) => write!(f, "argument {at}"),
            Self::Variable(name) => write!(f, "the value of variable `{name:.80}`"),
            Self::Stream(name) => write!(f, "the path for {name}"),
        }
    }
}

impl fmt::Debug for LaunchSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchSpec")
            .field("command", &self.command)
            .field("env", &self.env.keys())
            .field("path_lists", &self.path_lists.keys())
            .field("stdout", &self.stdout)
            .field("stderr", &self.stderr)
            .field("files", &self.files)
            .finish()
    }
}
