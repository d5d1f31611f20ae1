//! Boilerplate that the event checkers share.

/// Implements `name`, `visibility`, `description` and `configure` of a checker with no settings.
macro_rules! checker_metadata {
    ($name:literal, $visibility:ident, $description:literal) => {
        fn name() -> &'static str {
            $name
        }

        fn description() -> &'static str {
            $description
        }

        fn visibility() -> seedfall_contract::Visibility {
            seedfall_contract::Visibility::$visibility
        }

        fn configure(
            _: &seedfall_contract::Settings,
        ) -> Result<Self, seedfall_contract::SettingError> {
            Ok(Self::default())
        }
    };
}
pub(crate) use checker_metadata;
