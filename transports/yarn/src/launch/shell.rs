//! Gets text through a node's launch script unchanged.
//!
//! The node escapes nothing. It first rewrites `{{`, `}}` and markers such as `<LOG_DIR>`. It then
//! puts each variable's value inside the double quotes of an `export`, and the command inside those
//! of `exec /bin/bash -c`. So a value passes one shell, and the command two.

use wharfinger::launch::{LaunchSpec, Part, Placeholder, Value};

use crate::error::{Error, Result};
use crate::proto;

const LOG_DIR: &str = "<LOG_DIR>";

/// The inner shell gets the command as one argument, and Linux takes no longer one.
const MAX_COMMAND: usize = 128 * 1024 - 1;

/// The node overwrites or extends these, whatever it was asked.
const SET_BY_NODE: [&str; 4] = ["HOME", "LOGNAME", "MALLOC_ARENA_MAX", "USER"];

/// The command and the environment that make a node run `spec`.
pub(super) fn script(spec: &LaunchSpec) -> Result<(String, Vec<proto::Variable>)> {
    let (mut command, mut environment) = (String::new(), Vec::new());
    for (name, value) in spec.env() {
        // A variable that is in the launch hides the node's own, so the command must extend it.
        let own = Part::Placeholder(Placeholder::Variable(name.into()));
        if SET_BY_NODE.contains(&name) || value.parts().contains(&own) {
            command += &format!("export {name}={}; ", word(&value)?);
        } else {
            environment.push(proto::Variable { name: name.into(), value: exported(&value)? });
        }
    }
    command += "exec --";
    for argument in spec.argv() {
        command += &format!(" {}", word(argument)?);
    }
    let log = |name| Value::from(Placeholder::LogDir).then(name);
    let stdout = word(spec.stdout().unwrap_or(&log("/stdout")))?;
    let stderr = word(spec.stderr().unwrap_or(&log("/stderr")))?;
    command += &format!(" 1>{stdout} 2>{}", if stderr == stdout { "&1" } else { &stderr });
    if command.len() > MAX_COMMAND {
        let length = command.len();
        return Err(Error::Invalid(format!(
            "the quoted command has {length} bytes, and a node takes {MAX_COMMAND}"
        )));
    }
    Ok((within_double_quotes(&command), environment))
}

/// One word for the inner shell.
fn word(value: &Value) -> Result<String> {
    let mut word = String::new();
    for part in value.parts() {
        word += &match part {
            Part::Literal(text) => defuse(&text.replace('\'', r"'\''"), "''"),
            Part::Placeholder(Placeholder::LogDir) => LOG_DIR.into(),
            Part::Placeholder(other) => format!("'\"${{{}}}\"'", variable(other)?),
        };
    }
    Ok(format!("'{word}'"))
}

fn exported(value: &Value) -> Result<String> {
    let text = |part: &Part| match part {
        Part::Literal(text) => Ok(defuse(&within_double_quotes(text), r#""""#)),
        Part::Placeholder(Placeholder::LogDir) => Ok(LOG_DIR.into()),
        Part::Placeholder(other) => Ok(format!(r#"${{{}}}"""#, variable(other)?)),
    };
    value.parts().iter().map(text).collect()
}

/// The variable in which the node gives what `placeholder` stands for.
fn variable(placeholder: &Placeholder) -> Result<&str> {
    match placeholder {
        Placeholder::Variable(name) => Ok(name),
        Placeholder::WorkDir => Ok("PWD"),
        Placeholder::Host => Ok("NM_HOST"),
        Placeholder::ContainerId => Ok("CONTAINER_ID"),
        _ => Err(Error::Invalid(format!("placeholder `{placeholder}` cannot be filled on YARN"))),
    }
}

/// Breaks up whatever the node could take for a marker, with `nothing` that the shell drops.
fn defuse(text: &str, nothing: &str) -> String {
    ['{', '}', '<'].iter().fold(text.into(), |text, &c| text.replace(c, &format!("{c}{nothing}")))
}

fn within_double_quotes(text: &str) -> String {
    ['\\', '"', '$', '`'].iter().fold(text.into(), |text, &c| text.replace(c, &format!("\\{c}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_that_yarn_cannot_fill_is_refused_by_name() {
        let spec = LaunchSpec::new("train").with_env("GPUS", Placeholder::Devices("gpu".into()));
        assert_eq!(
            script(&spec).unwrap_err().to_string(),
            "placeholder `{devices:gpu}` cannot be filled on YARN"
        );
    }

    #[test]
    fn a_command_that_no_node_could_run_is_refused() {
        let spec = LaunchSpec::new("echo").with_arg("x".repeat(MAX_COMMAND));
        assert!(script(&spec).unwrap_err().to_string().contains("a node takes 131071"));
    }
}
