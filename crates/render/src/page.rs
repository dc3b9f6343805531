//! What the dashboard shows around a result: tabs, a filter form, notes and links.

model::named_enum! {
    /// A tab of the dashboard. Its name is its URL path.
    #[derive(Default)]
    Tab {
        /// Running jobs. Its pages refresh themselves.
        Running = "/running",
        /// The job history.
        #[default]
        Jobs = "/jobs",
        /// Usage over time.
        Usage = "/usage",
        /// The ranking by idle resources.
        Waste = "/waste",
        /// Advice for each job group.
        Advice = "/advice",
    }
}

/// The input element of a form field.
#[derive(Clone, Debug)]
pub enum FormControl {
    /// Free text.
    Text {
        /// Shown while the field is empty.
        placeholder: &'static str,
    },
    /// One of these options. The empty option is shown as "any".
    Select(Vec<&'static str>),
}

/// A field of the filter form.
#[derive(Clone, Debug)]
pub struct FormField {
    /// The query parameter.
    pub name: &'static str,
    /// Shown above the control.
    pub label: &'static str,
    /// The input element.
    pub control: FormControl,
    /// The current value.
    pub value: String,
}

/// A hyperlink below the result.
#[derive(Clone, Debug)]
pub struct Link {
    /// The visible text.
    pub text: &'static str,
    /// A path with its query, already percent-encoded.
    pub url: String,
}

/// The dashboard's layout for one response.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The current tab, to which the form is submitted.
    pub tab: Tab,
    /// The viewer's login name.
    pub user: String,
    /// Whether the header has a sign-out button.
    pub can_sign_out: bool,
    /// The filter form, which is omitted if this is empty.
    pub fields: Vec<FormField>,
    /// Shown below the result.
    pub links: Vec<Link>,
    /// Warnings, shown above the result.
    pub notes: Vec<String>,
}
