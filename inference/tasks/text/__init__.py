"""What every task that takes text shares: its tokenizer, its requests and its runs."""
