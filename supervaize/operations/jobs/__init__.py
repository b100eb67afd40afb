"""Operations on agents, jobs, cases and steps."""
