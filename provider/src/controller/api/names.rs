//! The names that manifests and other programs rely on.

pub const GROUP: &str = "rediskube.io";
pub const VERSION: &str = "v1alpha1";
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";

pub const EXTERNAL_NAME_ANNOTATION: &str = "crossplane.io/external-name";
pub const PAUSED_ANNOTATION: &str = "crossplane.io/paused";
/// `controller` takes what Terraform owns, and `terraform` gives it back.
pub const OWNER_ANNOTATION: &str = "rediskube.io/owner";
pub const APPROVE_ANNOTATION: &str = "rediskube.io/approve";
