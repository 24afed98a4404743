//! What a column's name implies about its values.

/// The words of a column's name, in lower case: `customerID` and `Customer_id` both give "customer" and "id".
pub(crate) struct NameHints {
    words: Vec<String>,
}

/// Words that make a name a count or measurement, whatever follows: `num_class`, `lines_of_code`.
const QUANTIFIERS: &str = "n num count total of per avg mean sum max min";

impl NameHints {
    pub fn new(name: &str) -> Self {
        let mut spaced = String::new();
        let mut follows_lowercase = false;
        for character in name.chars() {
            if follows_lowercase && character.is_uppercase() {
                spaced.push(' ');
            }
            spaced.push(if character.is_alphabetic() || character == '#' { character } else { ' ' });
            follows_lowercase = character.is_lowercase();
        }
        Self { words: spaced.split_whitespace().map(str::to_lowercase).collect() }
    }

    /// Whether any word is in `vocabulary`, a list separated by spaces.
    pub fn has_word(&self, vocabulary: &str) -> bool {
        self.words.iter().any(|word| contains_word(vocabulary, word))
    }

    /// The other words joined, if a word is in `vocabulary`.
    pub fn remove_word(&self, vocabulary: &str) -> Option<String> {
        let index = self.words.iter().position(|word| contains_word(vocabulary, word))?;
        Some(self.words[..index].concat() + &self.words[index + 1..].concat())
    }

    /// Whether the name, without its separators and digits, is in `vocabulary`.
    pub fn is_one_of(&self, vocabulary: &str) -> bool {
        contains_word(vocabulary, &self.words.concat())
    }

    /// Whether the last word, which is the head of an English compound, is in `vocabulary`.
    pub fn has_head_word(&self, vocabulary: &str) -> bool {
        self.words.last().is_some_and(|word| contains_word(vocabulary, word)) && !self.has_word(QUANTIFIERS)
    }

    /// Whether the values identify rows or records.
    pub fn is_key(&self) -> bool {
        self.has_word("id uuid guid identifier")
            || self.is_one_of("row rowname rownames rownum rownumber rowid index indexlevel idx unnamed key #")
    }

    /// Whether integers are nominal codes, such as postal or product codes.
    pub fn is_code(&self) -> bool {
        self.has_head_word(
            "code zip zipcode postal postcode postalcode plz postleitzahl cep pincode fips sku naics sic icd mcc \
             isbn ean upc barcode",
        ) || self.is_one_of("codepostal codigopostal phone phonenumber telephone ssn")
    }

    /// Whether integers are class labels.
    pub fn is_class(&self) -> bool {
        self.has_head_word("class classe klasse label category categoria kategorie type species")
    }

    /// Whether the values are points in time.
    pub fn is_timestamp(&self) -> bool {
        let has_time_word = self.has_word(
            "date datetime datum day dob dt epoch time timestamp ts unix unixtime utc created updated modified",
        );
        (has_time_word || self.has_head_word("at on")) && !self.has_word("elapsed duration latency cpu total")
    }

    /// Whether the values identify people or other individuals, as `patient` and `customer_id` do.
    pub fn is_individual(&self) -> bool {
        let individuals = "patient subject participant person individual respondent customer client user member employee \
                           student household family speaker donor player animal case account device session";
        let is_allowed = |word: &String| {
            contains_word(individuals, word) || contains_word("id no nr num number key code name #", word)
        };
        let is_compound = individuals.split_whitespace().any(|word| self.is_one_of(&format!("{word}id")));
        is_compound || (self.has_word(individuals) && self.words.iter().all(is_allowed))
    }

    /// Whether the values are dates of birth.
    pub fn is_birth_date(&self) -> bool {
        self.has_word("birth birthdate birthday born dob")
    }

    /// Whether the values are prices, among which 99 and 999 are ordinary.
    pub fn is_price(&self) -> bool {
        self.has_word("price cost fee amount charge fare revenue spend payment")
    }
}

fn contains_word(vocabulary: &str, word: &str) -> bool {
    vocabulary.split(' ').any(|known| known == word)
}
