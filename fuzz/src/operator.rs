//! Text that the operator reads from Kubernetes objects.

use zabra_operator::api::bytes_of;
use zabra_operator::observe::facts::{format_grant, parse_grant};
use zabra_operator::pki::{Identity, only_certificates};
use zabra_operator::transfer::error_in;

use crate::Target;
use crate::text::example_identity;

/// A quantity, a founding grant, a Job's last words, or a key with its chain.
pub const OPERATOR_TEXT: Target = Target {
    name: "operator-text",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let founders = parse_grant(&text);
        assert_eq!(parse_grant(&format_grant(&founders)), founders);
        assert!(!error_in(&text).contains('\n'));
        _ = only_certificates(&text);
        bytes_of(&text).is_some() | !founders.is_empty() | Identity::from_combined(&text).is_some()
    },
    examples: || vec!["1.5Gi".into(), "1=00000000000000aa,2=b".into(), example_identity().0.into()],
};
