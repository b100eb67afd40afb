"""Operations on queued work: running it, reporting on it and controlling its schedule."""
