mod random;
mod text;
mod verify;
