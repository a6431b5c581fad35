//! A launch spec as a container's command and environment.

use k8s_openapi::api::core::v1::{Container, EnvVar, EnvVarSource, ObjectFieldSelector};
use wharfinger::launch::{Bindings, Part, Placeholder, Value};
use wharfinger::message::Create;

/// Holds the node's name, which only the kubelet knows in time.
const HOST_VARIABLE: &str = "WHARFINGER_HOST";

pub(super) fn merge(worker: &mut Container, create: &Create) -> Result<(), String> {
    let bindings = worker
        .working_dir
        .iter()
        .fold(Bindings::from(create), |bindings, path| bindings.with(Placeholder::WorkDir, path));
    let spec = create.spec().fill(&bindings);
    spec.check().map_err(|problem| problem.to_string())?;
    if let Some(file) = spec.files().first() {
        let link = file.link();
        return Err(format!("a pod cannot fetch file `{link}`: put it in the image or a volume"));
    }
    if spec.stdout().or(spec.stderr()).is_some() {
        return Err("a pod's output goes to its log, and cannot be sent to a file".into());
    }

    let mut writer = Writer { template: worker, needs_host: false };
    let argv: Vec<_> = spec.argv().iter().map(|arg| writer.write(arg)).collect::<Result<_, _>>()?;
    let variables = spec.env().map(|(name, value)| {
        let text = Some(writer.write(&value)?);
        let variable = EnvVar { name: name.into(), value: text, value_from: None };
        Ok((variable, value.as_literal().is_some()))
    });
    let variables: Vec<_> = variables.collect::<Result<_, String>>()?;
    let needs_host = writer.needs_host;

    if !argv.is_empty() {
        (worker.command, worker.args) = (Some(argv), None);
    }
    let env = worker.env.get_or_insert_default();
    env.extend(needs_host.then(host_variable));
    for (variable, is_literal) in variables {
        // A reference sees only the entries before it, and the last entry of a name counts.
        match env.iter_mut().rfind(|known| known.name == variable.name) {
            Some(known) if is_literal => *known = variable,
            _ => env.push(variable),
        }
    }
    Ok(())
}

/// Writes values in the kubelet's notation, where `$(NAME)` is a reference and `$$` a dollar.
struct Writer<'a> {
    template: &'a Container,
    needs_host: bool,
}

impl Writer<'_> {
    fn write(&mut self, value: &Value) -> Result<String, String> {
        let parts = value.parts().iter().map(|part| match part {
            Part::Literal(text) => Ok(text.replace('$', "$$")),
            Part::Placeholder(placeholder) => Ok(format!("$({})", self.variable(placeholder)?)),
        });
        parts.collect()
    }

    fn variable<'a>(&mut self, placeholder: &'a Placeholder) -> Result<&'a str, String> {
        let why_not = match placeholder {
            Placeholder::Host => {
                self.needs_host = true;
                return Ok(HOST_VARIABLE);
            }
            Placeholder::Variable(name) if self.may_set(name) => return Ok(name),
            Placeholder::Variable(_) => "the pod template does not set that variable",
            Placeholder::WorkDir => "the pod template has no workingDir",
            _ => "Kubernetes does not tell it",
        };
        Err(format!("placeholder `{placeholder}` cannot be filled: {why_not}"))
    }

    fn may_set(&self, name: &str) -> bool {
        let mut sources = self.template.env_from.iter().flatten();
        self.template.env.iter().flatten().any(|variable| variable.name == name)
            || sources.any(|source| name.starts_with(source.prefix.as_deref().unwrap_or_default()))
    }
}

fn host_variable() -> EnvVar {
    let field = ObjectFieldSelector { field_path: "spec.nodeName".into(), api_version: None };
    let source = EnvVarSource { field_ref: Some(field), ..EnvVarSource::default() };
    EnvVar { name: HOST_VARIABLE.into(), value: None, value_from: Some(source) }
}
