"""Operations on requests: asking, deciding, ending and redeeming."""
