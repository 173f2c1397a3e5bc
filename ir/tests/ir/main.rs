mod dim;
mod text;
mod verify;
