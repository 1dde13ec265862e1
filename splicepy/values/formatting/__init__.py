"""to_char, to_date, to_timestamp and to_number, in English and the C locale.

templates      the patterns and literal text that a template is made of
write_moments  timestamps and intervals to text; `read_moments` goes back
number_layout  what a number's template asks for
write_numbers  numbers to text; `read_numbers` goes back
functions      the SQL signatures
"""
