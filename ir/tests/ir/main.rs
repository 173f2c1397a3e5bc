mod dim;
mod known;
mod text;
mod verify;
