"""The admin pages that check, run or change what is served."""
