"""json, jsonb and jsonpath. A value of each is a str, so it is stored and sent as it stands.

documents       checking, parsing and writing JSON text
conversion      input functions, jsonb's sort key, casts, and Python objects
operators       reaching into documents, containment and existence
editing         changed copies of jsonb values, and subscripts
encoding        SQL values as JSON
decoding        JSON as SQL records
functions       the other scalar functions
tables          functions that give rows
aggregates      json_agg and its relatives
path_syntax     jsonpath text to trees and back
path_evaluation what a path finds in a document
path_functions  the functions and operators that take a path
"""
