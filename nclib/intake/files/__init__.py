"""Any table or text file as rows of text, however it was saved, packed or encoded."""
