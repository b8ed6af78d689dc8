//! The tables of functions. An entry's parameter list is both its line in the manual and the rule
//! for how many arguments it takes.

use snowmelt_types::{Error, ErrorKind, Result};

pub struct Function<Builder> {
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    /// Such as `text, start [, length]`. A closing `...` allows any number more.
    pub parameters: &'static str,
    pub build: Builder,
}

impl<Builder> Function<Builder> {
    pub const fn new(
        names: &'static [&'static str],
        parameters: &'static str,
        build: Builder,
    ) -> Self {
        Self { names, parameters, build }
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    pub fn check_count(&self, given: usize) -> Result<()> {
        let count = |list: &str| list.split(',').filter(|one| !one.trim().is_empty()).count();
        let required = count(self.parameters.split('[').next().unwrap_or_default());
        let (problem, code) = match given {
            _ if given < required => ("Not enough", "000938"),
            _ if given > count(self.parameters) && !self.parameters.contains("...") => {
                ("Too many", "000939")
            }
            _ => return Ok(()),
        };
        let (name, parameters) = (self.name(), self.parameters);
        Err(Error::invalid(format!("{problem} arguments for {name}({parameters}): got {given}"))
            .with_code(code, "22023"))
    }

    pub fn position_of(&self, parameter: &str) -> Option<usize> {
        self.parameters.split(',').position(|one| one.trim_matches([' ', '[', ']']) == parameter)
    }
}

pub fn unknown_function(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("Unknown function {name}")).with_code("002140", "42601")
}
