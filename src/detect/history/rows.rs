//! Makes the detectors' settings and their joint state from the rows of the table.

macro_rules! detectors {
    ($(
        #[doc = $doc:literal]
        $name:ident: $settings:ident {
            enabled: $enabled:literal,
            $(counter: $counter:ty,)?
            settings: { $($(#[$meta:meta])* $key:ident: $kind:ty = $default:expr,)* },
            checks: $checks:expr,
        }
    )*) => {
        $(
            #[doc = $doc]
            #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
            #[serde(default, deny_unknown_fields)]
            pub struct $settings {
                /// Turn the detector on.
                pub enabled: bool,
                /// The highest rung that it may reach.
                pub max_rung: Rung,
                $($(#[$meta])* pub $key: $kind,)*
            }

            impl Default for $settings {
                fn default() -> Self {
                    Self { enabled: $enabled, max_rung: Rung::Halt, $($key: $default,)* }
                }
            }
        )*

        /// The names of the detectors.
        pub const NAMES: &[&str] = &[$(stringify!($name),)*];

        /// The settings of the detectors that read a conversation's history.
        #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        #[schemars(rename = "DetectorSettings")]
        pub struct Settings {
            $(#[doc = $doc] pub $name: $settings,)*
        }

        impl Settings {
            /// Checks every detector's settings. An error begins with the key at fault.
            pub fn check(&self) -> Result<(), String> {
                $(
                    let checks: fn(&$settings) -> _ = $checks;
                    if let Some(problem) = checks(&self.$name).into_iter().find_map(Result::err) {
                        return Err(format!("detectors.{}.{problem}", stringify!($name)));
                    }
                )*
                Ok(())
            }
        }

        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct States {
            $($($name: $counter,)?)*
        }

        impl States {
            /// The findings at `step`, none above `max_rung`, and the counts behind them.
            pub fn observe(&mut self, step: &Step, settings: &Settings, max_rung: Rung) -> (Vec<Finding>, Vec<Count>) {
                let (mut findings, mut counts) = (Vec::new(), Counts { detector: "", max_rung, all: Vec::new() });
                $($(if settings.$name.enabled {
                    (counts.detector, counts.max_rung) = (stringify!($name), max_rung.min(settings.$name.max_rung));
                    let finding = <$counter>::observe(&mut self.$name, step, &settings.$name, &mut counts);
                    findings.extend(finding.map(|finding| finding.capped(counts.max_rung)));
                })?)*
                (findings, counts.all)
            }

            pub fn end_turn(&mut self) {
                $($(<$counter>::end_turn(&mut self.$name);)?)*
            }
        }
    };
}
