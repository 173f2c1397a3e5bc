//! Shape arithmetic: small integer tensors whose elements are expressions over sizes.
